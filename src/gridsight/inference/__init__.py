"""From images to answers and scores, on any engine, without torch."""
