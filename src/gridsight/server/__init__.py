"""A model behind HTTP. `app` and `runner` need the `serve` extra."""
