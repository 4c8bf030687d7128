"""One YOLO label file: a row per object, with coordinates as fractions of the image."""

import re
from pathlib import Path

from gridsight.data.builder import DatasetBuilder
from gridsight.data.limits import MAX_SMALL_FILE_BYTES
from gridsight.data.paths import File
from gridsight.data.problems import quoted
from gridsight.data.readers import text

_ROW = re.compile(rb"\W*\d[\d.]*([ \t]+[-+\d.,eE]+){4}")
_MAX_FRACTION = 2
"""Tools overshoot 1 a little at the edges, and no box in pixels stays under this."""


def looks_like_labels(path: Path) -> bool:
    return bool(_ROW.match(text.start_of(path)))


def add_rows(
    builder: DatasetBuilder, split: str, image: File, file: File, labels: list[int], has_keypoints: bool
) -> None:
    """Add an image with the boxes in `file`. `labels` has the builder's label for each class id."""
    owner = builder[split].add_image(image, file)
    with builder.noting_faults(file, split):
        for line, row in text.entries(file.path, MAX_SMALL_FILE_BYTES):
            with builder.noting_faults(file, split, line):
                class_id, *cells = row.split()
                box = _box(cells[:4] if has_keypoints else cells)
                builder[split].add_label(owner, labels[_class_id(class_id, len(labels))], line, box)


def _class_id(cell: str, count: int) -> int:
    value = text.number(cell, "the class id")
    if not value.is_integer() or not 0 <= value < count:
        raise ValueError(f"the class id is {quoted(cell)}, but the {count} names have ids 0 to {count - 1}")
    return int(value)


def _box(cells: list[str]) -> tuple[float, float, float, float]:
    if len(cells) == 5:
        cells = cells[:4]  # the last is a confidence or a track's id
    if len(cells) < 4 or len(cells) % 2:
        raise ValueError(
            f"{len(cells) + 1} values, not `class x y width height` or a polygon, between spaces"
        )
    values = [text.number(cell, "a coordinate", comma_is_decimal=True) for cell in cells]
    if (largest := max(values, key=abs)) > _MAX_FRACTION or largest < -_MAX_FRACTION:
        raise ValueError(
            f"{largest:g} looks like pixels, but YOLO coordinates are fractions of the image's size"
        )
    if len(values) > 4:
        return min(values[0::2]), min(values[1::2]), max(values[0::2]), max(values[1::2])
    x, y, width, height = values
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2
