"""What can be wrong with a dataset, and how it is told."""

from collections.abc import Iterable
from enum import Enum
from pathlib import Path
from typing import Any, Literal, NamedTuple

from gridsight.core.errors import GridsightError
from gridsight.core.text import printable

HOW_TO_LABEL = (
    "To classify, put each class's images in a folder of its name. To detect, draw boxes in a labelling tool "
    "such as CVAT, Label Studio or LabelMe, and export them into this folder"
)


class Kind(Enum):
    """Each value is a heading for a count of such problems. The errors come first."""

    MALFORMED = "labels that cannot be read"
    UNREADABLE = "missing or unreadable images"
    UNLEARNABLE = "labels that cannot be learned"
    DOUBTFUL = "readings to confirm"
    UNLABELLED = "images without labels"
    LEFT_OUT = "labels left out"
    PASSED_OVER = "files not read"
    WRONG_SIZE = "images whose stated size is wrong"
    TURNED = "images whose boxes were turned upright"
    REORDERED = "boxes with swapped corners, reordered"
    CLIPPED = "boxes past the edge, clipped"
    EMPTY_BOX = "boxes with no area, left out"
    REPEATED_BOX = "boxes given twice"
    HARD_TO_DETECT = "limits of the detector"
    CLASS_NAME = "doubtful class names"
    ABSENT_CLASS = "classes missing from a split"
    COPY = "copies within a split"
    CONFLICT = "copies under different classes"
    LEAK = "copies across splits"


_ERRORS = (Kind.MALFORMED, Kind.UNREADABLE, Kind.UNLEARNABLE)


class Problem(NamedTuple):
    kind: Kind
    file: Path
    message: str
    line: int = 0
    """0 when the problem is not on one line."""
    split: str | None = None
    """None when the problem concerns the whole dataset."""

    @property
    def level(self) -> Literal["error", "warning"]:
        return "error" if self.kind in _ERRORS else "warning"

    def __str__(self) -> str:
        return printable(f"{self.file}{f':{self.line}' if self.line else ''}: {self.message}")

    @property
    def located_message(self) -> str:
        return f"line {self.line}: {self.message}" if self.line else self.message

    def to_json(self) -> dict[str, Any]:
        return {
            "level": self.level,
            "file": str(self.file),
            "message": self.located_message,
            "line": self.line or None,
            "kind": self.kind.name.lower(),
            "split": self.split,
        }


class BadLabel(GridsightError):
    """A label file, or one line of it, cannot be understood."""

    def __init__(self, file: Path, message: str, line: int = 0) -> None:
        super().__init__(file, message, line)
        self.problem = Problem(Kind.MALFORMED, file, message, line)

    def __str__(self) -> str:
        return str(self.problem)


def quoted(text: object) -> str:
    """A value from a user's file, on one line and short enough for a message."""
    value = str(text)
    return repr(value if len(value) <= 120 else value[:117] + "...")


def summarise(problems: Iterable[Problem]) -> list[str]:
    """A line for each kind of problem: how many there are, and the first."""
    by_kind: dict[Kind, list[Problem]] = {kind: [] for kind in Kind}
    for problem in problems:
        by_kind[problem.kind].append(problem)
    return [
        f"{kind.value}: {len(found):,}, such as {found[0]}" if len(found) > 1 else str(found[0])
        for kind, found in by_kind.items()
        if found
    ]


def refuse(problems: Iterable[Problem], kind: Kind, *, listed_by_check: bool = True) -> None:
    """Raise if any problem is of a kind that the caller cannot work around."""
    if found := [problem for problem in problems if problem.kind is kind]:
        hint = ": `gridsight check` lists them" if listed_by_check else " such faults"
        more = f" (and {len(found) - 1:,} more{hint})" if len(found) > 1 else ""
        raise GridsightError(f"{found[0]}{more}")
