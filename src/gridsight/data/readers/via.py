"""VGG Image Annotator 1 and 2: its JSON and CSV exports, and its project files."""

import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset
from gridsight.data.paths import File
from gridsight.data.problems import BadLabel, Kind, quoted
from gridsight.data.readers import cells, text
from gridsight.data.readers.base import Format
from gridsight.data.readers.geometry import Box, around_ellipse, around_points
from gridsight.data.readers.shapes import Collector, Shape

_KEYS = re.compile(
    rb'(?i:region.shape.attributes)|"(shape_attributes|file_attributes|_via_img_metadata)"\s*:'
)
_CLASS_KEYS = ("class", "label", "category", "species", "type", "name")
_UNNAMED = "object"


class _Region(msgspec.Struct):
    shape_attributes: dict[str, Any]
    region_attributes: dict[str, Any] = {}


class _Image(msgspec.Struct):
    filename: str
    regions: list[_Region] | dict[str, _Region] = []
    file_attributes: dict[str, Any] = {}

    @property
    def listed(self) -> list[_Region]:
        return self.regions if isinstance(self.regions, list) else list(self.regions.values())


def _read(files: list[File], builder: DatasetBuilder) -> Dataset:
    entries = [
        (file, one)
        for file in files
        for one in (_from_json if file.suffix == ".json" else _from_csv)(file.path)
    ]
    regions = [region.region_attributes for _, entry in entries for region in entry.listed]
    key = _class_key(regions or (entry.file_attributes for _, entry in entries), files[0], builder)
    collector = Collector(builder)
    for file, entry in entries:
        with builder.noting_faults(file, split := builder.survey.split_of_file(file)):
            image = builder.finder.find_or_expect(entry.filename, file.folder, split)
            if regions and not entry.regions:
                message = f"{image.name} has no regions, so it counts as background"
                builder.report(Kind.UNLABELLED, file.path, message, split=split)
            tags = [] if regions else _values(entry.file_attributes.get(key))
            collector.add(image, file, split, [_shape(region, key, image) for region in entry.listed], tags)
    return collector.build("via")


def _from_json(path: Path) -> Iterable[_Image]:
    document = text.json_document(path, dict[str, Any] | list[Any], "a VIA file")
    if isinstance(document, dict):
        document = document.get("_via_img_metadata", document)
    try:
        return msgspec.convert(
            list(document.values()) if isinstance(document, dict) else document, list[_Image]
        )
    except msgspec.ValidationError as error:
        raise BadLabel(path, f"is not a VIA file: {error}") from error


def _from_csv(path: Path) -> Iterable[_Image]:
    """A row per region."""
    images: dict[str, _Image] = {}
    regions: dict[str, list[_Region]] = {}
    for line, row in cells.records(path, "region_shape_attributes"):
        try:
            of_file, shape, of_region = (
                msgspec.json.decode(row.get(title) or "{}", type=dict[str, Any])
                for title in ("file_attributes", "region_shape_attributes", "region_attributes")
            )
        except (msgspec.DecodeError, RecursionError) as error:
            raise BadLabel(path, f"a cell is not VIA's JSON ({error}): export it again", line) from error
        name = row.get("filename") or row.get("#filename", "")
        images.setdefault(name, _Image(name, regions.setdefault(name, []), of_file))
        if shape:
            regions[name].append(_Region(shape, of_region))
    return images.values()


def _values(attribute: object) -> list[str]:
    """Of a text, radio or dropdown attribute, or the ticked boxes of a checkbox."""
    if isinstance(attribute, dict):
        return [option for option, ticked in attribute.items() if ticked]
    return [str(attribute)] if isinstance(attribute, str | int) and str(attribute).strip() else []


def _class_key(attributes: Iterable[dict[str, Any]], file: File, builder: DatasetBuilder) -> str:
    """VIA's users name their own attributes, so none is the class by definition."""
    keys = sorted({key for some in attributes for key, value in some.items() if _values(value)})
    if not keys:
        builder.report(
            Kind.CLASS_NAME, file.path, f"no attribute names a class, so each region is an {_UNNAMED!r}"
        )
        return ""
    if len(keys) == 1:
        return keys[0]
    listed = ", ".join(map(quoted, keys))
    if not (usual := [key for name in _CLASS_KEYS for key in keys if key.lower() == name]):
        raise BadLabel(file.path, f"any of the attributes {listed} could be the class: rename one to 'class'")
    if usual[0].lower() != "class":
        message = (
            f"of the attributes {listed}, {quoted(usual[0])} is read as the class: "
            "to use another, call it 'class'"
        )
        builder.report(Kind.CLASS_NAME, file.path, message)
    return usual[0]


def _shape(region: _Region, key: str, image: File) -> Shape:
    classes = _values(region.region_attributes.get(key)) if key else [_UNNAMED]
    if (box := _box(region.shape_attributes)) and len(classes) != 1:
        raise ValueError(f"a region of {image.name} has {len(classes)} values of {quoted(key)}: give it one")
    return Shape("".join(classes[:1]), box)


def _box(shape: dict[str, Any]) -> Box | None:
    def numbers(*keys: str) -> list[float]:
        return [text.number(str(shape.get(key, "")), f"a region's {key}") for key in keys]

    match shape.get("name"):
        case "point" | "polyline":
            return None
        case "rect":
            x, y, width, height = numbers("x", "y", "width", "height")
            return x, y, x + width, y + height
        case "circle":
            return around_ellipse(*numbers("cx", "cy", "r", "r"))
        case "ellipse":
            x, y, across, down = numbers("cx", "cy", "rx", "ry")
            return around_ellipse(
                x, y, across, down, math.degrees(numbers("theta")[0]) if "theta" in shape else 0
            )
        case "polygon":
            xs, ys = (
                msgspec.convert(shape.get(f"all_points_{axis}"), list[float], strict=False) for axis in "xy"
            )
            return around_points(xs, ys)
    raise ValueError(f"a region's shape is {quoted(shape.get('name'))}, which VIA does not have")


FORMAT = Format("VIA", (".json", ".csv", ".tsv"), lambda _, start: _KEYS.search(start), _read)
