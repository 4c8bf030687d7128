"""How to train: the settings, the built-in recipes, and the user's changes to them."""
