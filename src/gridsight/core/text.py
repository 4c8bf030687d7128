"""Users' text made safe to print."""


def printable(text: str) -> str:
    """With control characters spelled out, so that a name in a file cannot steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
