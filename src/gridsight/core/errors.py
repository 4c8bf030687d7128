"""The errors that a user can act on. Anything else that escapes is a bug."""

import difflib
from collections.abc import Iterable
from pathlib import Path


class GridsightError(Exception):
    """Something is wrong with what the user gave. The message is one line naming the file and the cause."""


class UnreadableImage(GridsightError):
    """One image cannot be decoded; the others of a batch may still be fine."""


class NotFinite(GridsightError):
    """A loss, a weight or a network's output is infinite or not a number."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a run, which is saved in `folder` and can be resumed."""

    def __init__(self, signal: int, folder: Path) -> None:
        super().__init__(f"the run is saved in {folder}; pass resume=True and that `out` to go on")
        self.signal, self.folder = signal, folder


def suggestion(typed: str, known: Iterable[str]) -> str:
    """A sentence to append to a message about a mistyped name; empty when nothing is close."""
    nearest = difflib.get_close_matches(typed, list(known), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""
