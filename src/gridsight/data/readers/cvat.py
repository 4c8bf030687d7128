"""CVAT for images: one XML file with shapes, or with a tag per image for classification."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from gridsight.data import names
from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset
from gridsight.data.limits import MAX_DATASET_FILE_BYTES
from gridsight.data.paths import File
from gridsight.data.problems import BadLabel, Kind
from gridsight.data.readers import text, voc
from gridsight.data.readers.markup import Element, top_elements
from gridsight.data.survey import Survey

_ROOT_TAG = re.compile(rb"<annotations[\s>]", re.IGNORECASE)
_SHAPES_WITH_AREA = ("box", "polygon", "ellipse", "mask")


def find(survey: Survey) -> list[list[Path]]:
    taken = {path for paths in voc.find(survey) for path in paths}
    files = [file for file in survey.files(".xml") if file.folder not in taken and survey.source not in taken]
    return survey.label_sets(files, _recognise)


def read(files: list[Path], builder: DatasetBuilder) -> Dataset:
    # Whether tags are the classes is known only once every image has been seen to have no shapes.
    kinds = {shape.tag for path in files for _, image in _images(path, builder) for shape in image.children}
    tagged = "tag" in kinds and kinds.isdisjoint(_SHAPES_WITH_AREA)
    for file in map(File.at, files):
        _declare_classes(file.path, builder, tagged)
        for split, image in _images(file.path, builder):
            with builder.noting_faults(file, split, image.line):
                found = builder.finder.find_or_expect(image.attributes.get("name", ""), file.folder, split)
                (_add_tag if tagged else _add_shapes)(image, found, file, split, builder)
    builder.report_unlabelled()
    return builder.build("classification" if tagged else "detection", "cvat")


def _recognise(path: Path) -> None:
    if not _ROOT_TAG.search(text.start_of(path)):
        raise BadLabel(path, "is neither VOC, which starts with <annotation>, nor CVAT, with <annotations>")


def _images(path: Path, builder: DatasetBuilder) -> Iterator[tuple[str, Element]]:
    default = builder.survey.split_of_file(path)
    for element in top_elements(path, "annotations", MAX_DATASET_FILE_BYTES):
        if element.tag == "track":
            raise BadLabel(path, "holds video tracks: export it as 'CVAT for images'", element.line)
        split = names.split_mentioned(element.attributes.get("subset", "")) or default
        if element.tag == "image" and builder.survey.wants(split):
            yield split, element


def _declare_classes(path: Path, builder: DatasetBuilder, tagged: bool) -> None:
    for element in top_elements(path, "annotations", MAX_DATASET_FILE_BYTES):
        if element.tag == "meta":
            labels = [label for owner in element.children for label in owner.all("labels", "label")]
            usable = [label for label in labels if tagged or label.text_of("type") != "tag"]
            builder.declare([label.text_of("name") for label in usable], path)
        if element.tag in ("meta", "image"):
            return


def _add_tag(image: Element, found: File, file: File, split: str, builder: DatasetBuilder) -> None:
    if not (tags := {tag.attributes.get("label", ""): tag.line for tag in image.all("tag")}):
        message = f"{found.name} has no tag, and is left out"
        builder.report(Kind.UNLABELLED, file.path, message, image.line, split)
        return
    labels = {builder.label(name): line for name, line in tags.items()}
    owner = builder[split].add_image(found, file)
    for label, line in labels.items():
        builder[split].add_label(owner, label, line)


def _add_shapes(image: Element, found: File, file: File, split: str, builder: DatasetBuilder) -> None:
    size = text.stated_size(image.attributes.get("width", ""), image.attributes.get("height", ""))
    owner = builder[split].add_image(found, file, size)
    for shape in image.children:
        if shape.tag not in _SHAPES_WITH_AREA:
            builder.report(
                Kind.LEFT_OUT, file.path, f"a <{shape.tag}> is no box, and is left out", shape.line, split
            )
            continue
        with builder.noting_faults(file, split, shape.line):
            ignored = any(
                text.flag(attribute.text, name)
                for attribute in shape.all("attribute")
                if (name := attribute.attributes.get("name", "").lower()) in ("difficult", "iscrowd")
            )
            label = builder.label(shape.attributes.get("label", ""))
            builder[split].add_label(owner, label, shape.line, _enclosing_box(shape), ignored)


def _enclosing_box(shape: Element) -> tuple[float, float, float, float]:
    def numbers(*keys: str) -> list[float]:
        return [text.number(shape.attributes.get(key, ""), key) for key in keys]

    if shape.tag == "polygon":
        points = [point.partition(",") for point in shape.attributes.get("points", "").split(";")]
        xs, ys = ([text.number(point[axis], "a point") for point in points] for axis in (0, 2))
        return min(xs), min(ys), max(xs), max(ys)
    if shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        return left, top, left + width, top + height
    angle = math.radians(text.number(shape.attributes.get("rotation", "0"), "rotation"))
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    if shape.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        across, down = math.hypot(across * cos, down * sin), math.hypot(across * sin, down * cos)
    else:
        left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
        x, y, across, down = (left + right) / 2, (top + bottom) / 2, (right - left) / 2, (bottom - top) / 2
        across, down = across * cos + down * sin, across * sin + down * cos
    return x - across, y - down, x + across, y + down
