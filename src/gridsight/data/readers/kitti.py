"""KITTI: a text file per image, with a class and 14 numbers on each row, of which four are the box."""

import re
from functools import partial

from gridsight.data.readers import text
from gridsight.data.readers.base import Format, together
from gridsight.data.readers.shapes import Shape, read_rows

_ROW = re.compile(rb"\s*[^\s\d#][^\n:]{0,100}?([ \t]+[-+\d.,eE]+){14,15}[ \t]*(\r|\n|$)")


def _shape_in(row: str) -> Shape:
    cells = row.split()
    words = next((at for at, cell in enumerate(cells) if at and text.is_number(cell)), len(cells))
    if len(cells) - words not in (14, 15):  # A detector's output adds a score.
        raise ValueError(f"{len(cells) - words} values follow the class, where KITTI has 14")
    left, top, right, bottom = (text.number(cell, "a coordinate") for cell in cells[words + 3 : words + 7])
    name = " ".join(cells[:words])
    return Shape(None if name.lower() == "dontcare" else name, (left, top, right, bottom))


FORMAT = Format(
    "KITTI",
    (".txt",),
    lambda _, start: _ROW.match(start),
    partial(read_rows, format="kitti", shape_in=_shape_in),
    together,
    per_image=True,
)
