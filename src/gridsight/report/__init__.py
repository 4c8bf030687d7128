"""One HTML file that shows how a model does and where it fails, and the same numbers as JSON and CSV."""
