"""Boxes under titles that are not known, which must not turn detection into classification."""

import re
from pathlib import Path

from gridsight.data.problems import BadLabel, quoted
from gridsight.data.readers.cells import Header, plain
from gridsight.data.readers.text import is_number

NAME_THE_BOX = "call a box's columns xmin, ymin, xmax and ymax, or remove them"

_NUMBER = re.compile(r"(?<![\w.])\d[\d.]*")
_PACKED = re.compile(r"[-\d.,;\s()\[\]]+|[\[{].*", re.DOTALL)
_AXIS = re.compile(r"^[xy]|[xy]\d?$")
_SIZE = re.compile(r"(w|width),[^,]*(h|height)$")


def doubtful_columns(
    path: Path, header: Header, values: dict[int, list[str]], *, repeats: bool
) -> tuple[int, ...]:
    """Of the unread columns' first `values`, those that may be coordinates. Refused if they are like a box.

    `repeats` is whether an image has several rows, as it has for several boxes.
    """
    titles = header.titles
    for at, column in values.items():
        if all(map(_holds_numbers, column)):
            message = f"{quoted(titles[at])} holds lists of numbers: call it `bbox`, or remove it"
            raise BadLabel(path, message, header.line)
    numeric = {at for at, column in values.items() if all(map(is_number, column))}
    runs = [run for at in sorted(numeric) if numeric >= set(run := range(at, at + 4))]
    for run in runs:
        a, b, c, d = (values[at] for at in run)
        axes = sum(bool(_AXIS.search(plain(titles[at]))) for at in run)
        has_size = _SIZE.search(",".join(plain(titles[at]) for at in run))
        if (
            repeats
            or axes == 4
            or (axes > 1 and has_size)
            or are_corners(a, b, c, d)
            or are_corners(a, c, b, d)
        ):
            listed = ", ".join(quoted(titles[at]) for at in run)
            raise BadLabel(
                path, f"{listed} look like a box, but their names are unknown: {NAME_THE_BOX}", header.line
            )
    points = {at for at in numeric if plain(titles[at]) in ("x", "y")}
    return tuple(sorted(points.union(*runs)))


def are_corners(*columns: list[str], slips: float = 0) -> bool:
    """Whether these columns hold numbers that rise as left, top, right and bottom do."""
    rows = list(zip(*columns, strict=False))
    numbers = [[float(cell.replace(",", ".")) for cell in row] for row in rows if all(map(is_number, row))]
    rising = sum(left < right and top < bottom for left, top, right, bottom in numbers)
    return rising >= max(1, (1 - slips) * len(rows))


def _holds_numbers(cell: str) -> bool:
    """Four or more, bare or in JSON. A date's are joined by hyphens."""
    return bool(_PACKED.fullmatch(cell)) and len(_NUMBER.findall(cell)) >= 4 and not re.search(r"\d-\d", cell)
