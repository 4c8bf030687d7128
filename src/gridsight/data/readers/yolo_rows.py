"""YOLO's label files: a row per object, with coordinates as fractions of the image."""

import math
import re
from collections import Counter

from gridsight.data.builder import DatasetBuilder
from gridsight.data.limits import MAX_SMALL_FILE_BYTES
from gridsight.data.paths import File
from gridsight.data.problems import Kind, quoted
from gridsight.data.readers import text
from gridsight.data.readers.geometry import Box, around_centre, around_points
from gridsight.data.readers.yolo_config import Config

ROW = re.compile(rb"(\s*#.*\n)*\W*\d[\d.]*([ \t]+[-+\d.,eE]+){4}")
_WHOLE = re.compile(r"-?\d+")
_MAX_FRACTION = 2
"""Tools overshoot 1 a little at the edges, and no box in pixels stays under this."""
_ENOUGH_ROWS = 5
"""One polygon may fit the pattern of keypoints by chance, but hardly this many."""


class Rows:
    """Adds label files to a builder."""

    def __init__(self, builder: DatasetBuilder, config: Config) -> None:
        self._builder, self._task = builder, config.task
        self._polygons: Counter[int] = Counter()
        """How many rows with each number of values could be a box with keypoints; under 0, the others."""
        self._example: tuple[File, int] | None = None

    def add(self, split: str, image: File, file: File, labels: list[int]) -> None:
        """`labels` has the builder's label for each class id."""
        builder = self._builder
        owner = builder[split].add_image(image, file)
        builder.survey.used.add(file)
        with builder.noting_faults(file, split):
            for line, row in text.entries(file.path, MAX_SMALL_FILE_BYTES):
                try:
                    class_id, *cells = row.split()
                    box = self._box(cells, file, line)
                    builder[split].add_label(owner, labels[_class_id(class_id, len(labels))], line, box)
                except ValueError as error:
                    builder.report(Kind.MALFORMED, file.path, str(error), line, split)

    def finish(self) -> None:
        """Keypoints without a visibility flag look like a polygon, except that they always lie in the box."""
        if self._example and len(self._polygons) == 1:
            kind = Kind.MALFORMED if self._polygons.total() >= _ENOUGH_ROWS else Kind.DOUBTFUL
            message = (
                "the row could be a polygon or a box with keypoints: add `task: "
                "segment` or `kpt_shape` to data.yaml"
            )
            self._builder.report(kind, self._example[0].path, message, self._example[1])

    def _box(self, cells: list[str], file: File, line: int) -> Box:
        if len(cells) == 5:  # a track's id before the box, or an id or a confidence after it
            cells = cells[1:] if _WHOLE.fullmatch(cells[0]) and not _WHOLE.fullmatch(cells[4]) else cells[:4]
        values = [text.number(cell, "a coordinate", comma_is_decimal=True) for cell in cells]
        if (
            len(values) > 4
            and self._task != "segment"
            and (self._task == "pose" or _is_pose(values) or _is_track(cells, values))
        ):
            values = values[:4]
        if len(values) < 4 or len(values) % 2:
            raise ValueError(
                f"{len(cells) + 1} values, not `class x y width height` or a polygon, between spaces"
            )
        if abs(largest := max(values, key=abs)) >= _MAX_FRACTION:
            raise ValueError(
                f"{largest:g} looks like pixels, but YOLO coordinates are fractions of the image's size: "
                "divide them by its width and height"
            )
        if len(values) == 4:
            return around_centre(*values)
        if not self._task:
            doubtful = _holds(values, 2) and not _is_parallelogram(values)
            self._polygons[len(values) * doubtful] += 1
            self._example = self._example or ((file, line) if doubtful else None)
        return around_points(values[0::2], values[1::2])


def _class_id(cell: str, count: int) -> int:
    value = text.number(cell, "the class id")
    if not value.is_integer() or not 0 <= value < count:
        raise ValueError(f"the class id is {quoted(cell)}, but the {count} names have ids 0 to {count - 1}")
    return int(value)


def _is_pose(values: list[float]) -> bool:
    """A box, then x, y and a visibility of 0, 1 or 2 for each keypoint."""
    flags = set(values[6::3])
    return (
        len(values) % 3 == 1
        and flags <= {0, 1, 2}
        and (2 in flags or bool(len(values) % 2) or _holds(values, 3))
    )


def _is_track(cells: list[str], values: list[float]) -> bool:
    """A box, a confidence and a track's id, in either order. A triangle has six values too."""
    ids = [value for cell, value in zip(cells[4:], values[4:], strict=True) if _WHOLE.fullmatch(cell)]
    return len(values) == 6 and max(ids, default=0) >= 1 and _holds(values[:4], 2)


def _holds(values: list[float], step: int) -> bool:
    """Whether the first four values are a box in the image that holds the points after them, or nearly."""
    left, top, right, bottom = around_centre(*values[:4])
    points = [point for point in zip(values[4::step], values[5::step], strict=True) if any(point)]
    is_box = -0.02 < left < right < 1.02 and -0.02 < top < bottom < 1.02
    return is_box and all(
        left - 0.02 <= x <= right + 0.02 and top - 0.02 <= y <= bottom + 0.02 for x, y in points
    )


def _is_parallelogram(values: list[float]) -> bool:
    """As the four corners of a rotated box are."""
    return len(values) == 8 and all(
        math.isclose(values[axis] + values[axis + 4], values[axis + 2] + values[axis + 6], abs_tol=0.005)
        for axis in (0, 1)
    )
