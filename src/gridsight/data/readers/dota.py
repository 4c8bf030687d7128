"""DOTA: a text file per image, with four corners, a class and a `difficult` flag on each row."""

import re
from functools import partial

from gridsight.data.readers import text
from gridsight.data.readers.base import Format, together
from gridsight.data.readers.geometry import around_points
from gridsight.data.readers.shapes import Shape, read_rows

_HEADINGS = ("imagesource:", "gsd:")
# A number for the class is told from a YOLO polygon by the flag after it, which makes the count even.
_ROW = re.compile(rb"\s*(imagesource:|([-+\d.,eE]+[ \t]+){8}([^-+\s\d.]|\d+[ \t]+[012][ \t]*(\r|\n|$)))")


def _shape_in(row: str) -> Shape | None:
    if row.startswith(_HEADINGS):
        return None
    cells = row.split()
    if len(words := cells[8:]) < 1:
        raise ValueError(f"{len(cells)} values, not four corners and a class")
    corners = [text.number(cell, "a coordinate") for cell in cells[:8]]
    # DOTA's own tool writes 2 for an object that it cut at the edge of a tile.
    difficult = len(words) > 1 and words[-1] in ("0", "1", "2") and words.pop() != "0"
    return Shape(" ".join(words), around_points(corners[0::2], corners[1::2]), difficult)


FORMAT = Format(
    "DOTA",
    (".txt",),
    lambda _, start: _ROW.match(start),
    partial(read_rows, format="dota", shape_in=_shape_in),
    together,
    per_image=True,
)
