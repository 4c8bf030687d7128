"""From images to predictions and scores, on any engine, without torch."""
