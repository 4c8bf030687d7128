"""LabelMe: a JSON file per image, with shapes, or with flags for classification."""

import math
import re
from pathlib import Path
from typing import Any

import msgspec

from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset
from gridsight.data.paths import File
from gridsight.data.readers import text
from gridsight.data.readers.base import Format, together
from gridsight.data.readers.geometry import Box, around_ellipse, around_points
from gridsight.data.readers.shapes import Collector, Shape

_KEYS = re.compile(rb'"(shapes|points|imagePath|imageData)"\s*:')
_IGNORED = "__ignore__"


class _Shape(msgspec.Struct):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    difficult: bool | None = False


class _Document(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    flags: dict[str, Any] | None = None
    image_path: str | None = None
    image_width: float | str | None = None
    image_height: float | str | None = None


def _recognise(_: Path, start: bytes) -> bool:
    keys = set(_KEYS.findall(start))  # The embedded image may fill the rest of the start.
    return b"imageData" in keys or (b"shapes" in keys and len(keys) > 1)


def _read(files: list[File], builder: DatasetBuilder) -> Dataset:
    collector = Collector(builder)
    for file in files:
        with builder.noting_faults(file, split := builder.survey.split_of(file.folder)):
            document = text.json_document(file.path, _Document, "a LabelMe file")
            image = builder.finder.find_for(file, document.image_path or "", split)
            tags = [
                name for name, chosen in (document.flags or {}).items() if chosen is True and name != _IGNORED
            ]
            size = text.stated_size(document.image_width, document.image_height)
            collector.add(image, file, split, _objects(document.shapes), tags, size)
    return collector.build("labelme")


def _objects(shapes: list[_Shape]) -> list[Shape]:
    """Polygons with one label and one group id are the visible parts of one object."""
    objects: dict[object, _Shape] = {}
    for at, shape in enumerate(shapes):
        is_part = shape.group_id is not None and shape.shape_type in ("polygon", None)
        if (
            first := objects.setdefault((shape.label, shape.group_id) if is_part else at, shape)
        ) is not shape:
            first.points += shape.points
    return [
        Shape(None if shape.label == _IGNORED else str(shape.label), _box(shape), bool(shape.difficult))
        for shape in objects.values()
    ]


def _box(shape: _Shape) -> Box | None:
    if shape.shape_type in ("point", "points", "line", "linestrip"):
        return None
    if shape.shape_type == "circle":
        if len(shape.points) != 2:
            raise ValueError("a circle needs two points: its centre, and one on its edge")
        radius = math.dist(*shape.points)
        return around_ellipse(*shape.points[0], radius, radius)
    left, top, right, bottom = around_points([x for x, _ in shape.points], [y for _, y in shape.points])
    last = shape.shape_type == "mask"  # Its second point is its last pixel, not the edge after that.
    return left, top, right + last, bottom + last


FORMAT = Format("LabelMe", (".json",), _recognise, _read, together, per_image=True)
