"""CVAT for images: one XML file with shapes, or with a tag per image for classification."""

import re

from gridsight.data import names
from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset
from gridsight.data.limits import MAX_DATASET_FILE_BYTES
from gridsight.data.paths import File
from gridsight.data.problems import BadLabel
from gridsight.data.readers import text
from gridsight.data.readers.base import Format
from gridsight.data.readers.geometry import Box, around_ellipse, around_points, around_rotated
from gridsight.data.readers.markup import Element, top_elements
from gridsight.data.readers.shapes import Collector, Shape

_ROOT_TAG = re.compile(rb"<annotations[\s>]", re.IGNORECASE)


def _read(files: list[File], builder: DatasetBuilder) -> Dataset:
    collector = Collector(builder)
    declared: list[tuple[File, list[Element]]] = []
    for file in files:
        default = builder.survey.split_of_file(file)
        for element in top_elements(file.path, "annotations", MAX_DATASET_FILE_BYTES):
            if element.tag == "track":
                raise BadLabel(file.path, "holds video tracks: export it as 'CVAT for images'", element.line)
            if element.tag == "meta":
                declared.append(
                    (file, [label for one in element.children for label in one.all("labels", "label")])
                )
            subset = element.attributes.get("subset", "")
            split = names.splits_among([subset]).get(subset, default)
            if element.tag == "image" and builder.survey.wants(split):
                _add(element, file, split, collector)
    for file, labels in declared:
        usable = [label for label in labels if collector.is_tagged or label.text_of("type") != "tag"]
        builder.declare([label.text_of("name") for label in usable], file.path)
    return collector.build("cvat")


def _add(image: Element, file: File, split: str, collector: Collector) -> None:
    builder, shapes = collector.builder, []
    for shape in (child for child in image.children if child.tag != "tag"):
        with builder.noting_faults(file, split, shape.line):
            ignored = any(
                text.flag(attribute.text, name)
                for attribute in shape.all("attribute")
                if (name := attribute.attributes.get("name", "").lower()) in ("difficult", "iscrowd")
            )
            shapes.append(Shape(shape.attributes.get("label", ""), _box(shape), ignored, shape.line))
    with builder.noting_faults(file, split, image.line):
        found = builder.finder.find_or_expect(image.attributes.get("name", ""), file.folder, split)
        tags = [tag.attributes.get("label", "") for tag in image.all("tag")]
        size = text.stated_size(image.attributes.get("width", ""), image.attributes.get("height", ""))
        collector.add(found, file, split, shapes, tags, size, image.line)


def _box(shape: Element) -> Box | None:
    def numbers(*keys: str) -> list[float]:
        return [text.number(shape.attributes.get(key, ""), key) for key in keys]

    degrees = text.number(shape.attributes.get("rotation", "0"), "rotation")
    match shape.tag:
        case "box":
            return around_rotated(numbers("xtl", "ytl", "xbr", "ybr"), degrees)
        case "ellipse":
            x, y, across, down = numbers("cx", "cy", "rx", "ry")
            return around_ellipse(x, y, across, down, degrees)
        case "polygon":
            points = [point.partition(",") for point in shape.attributes.get("points", "").split(";")]
            return around_points(
                *([text.number(point[axis], "a point") for point in points] for axis in (0, 2))
            )
        case "mask":
            left, top, width, height = numbers("left", "top", "width", "height")
            return left, top, left + width, top + height
    return None


FORMAT = Format("CVAT", (".xml",), lambda _, start: _ROOT_TAG.search(start), _read)
