"""One loop, and the two tasks that feed it."""
