"""Where a run starts: its architecture, its weights, and the card and task that follow from them."""
