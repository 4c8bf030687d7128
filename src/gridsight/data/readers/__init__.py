"""A reader for each format. Each has a `FORMAT`, which `recognition.FORMATS` lists."""
