"""Pascal VOC: an XML file per image, split by `ImageSets/Main` or by folders."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from gridsight.data import names
from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset
from gridsight.data.limits import MAX_DATASET_FILE_BYTES, MAX_SMALL_FILE_BYTES
from gridsight.data.listing import image_stem
from gridsight.data.paths import File
from gridsight.data.problems import BadLabel, Kind
from gridsight.data.readers import text
from gridsight.data.readers.base import Format, together
from gridsight.data.readers.geometry import Box, around_centre, around_rotated
from gridsight.data.readers.markup import Element, top_elements

_ROOT_TAG = re.compile(rb"<annotation[\s>/]", re.IGNORECASE)


def _read(files: list[File], builder: DatasetBuilder) -> Dataset:
    for split, file in _files_by_split(files, builder):
        with builder.noting_faults(file, split):
            document = Element("annotation", {}, 1)
            document.children = list(top_elements(file.path, document.tag, MAX_SMALL_FILE_BYTES))
            image = builder.finder.find_for(file, document.text_of("filename"), split)
            _add(document, file, image, split, builder)
    builder.report_unlabelled()
    return builder.build("detection", "voc")


def _add(document: Element, file: File, image: File, split: str, builder: DatasetBuilder) -> None:
    sizes = [text.stated_size(size.text_of("width"), size.text_of("height")) for size in document.all("size")]
    owner = builder[split].add_image(image, file, *sizes[:1])
    for thing in document.all("object") + document.all("objects", "object"):
        with builder.noting_faults(file, split, thing.line):
            box, difficult = _box(thing), text.flag(thing.text_of("difficult"), "<difficult>")
            builder[split].add_label(owner, builder.label(thing.text_of("name")), thing.line, box, difficult)


def _box(thing: Element) -> Box:
    """roLabelImg has an element for rotated boxes, while CVAT keeps the angle among the attributes."""
    if len(boxes := thing.all("bndbox") or thing.all("robndbox")) != 1:
        raise ValueError(
            f"the object has {len(boxes)} <bndbox> elements, not one: export the labels as boxes"
        )

    def numbers(*tags: str) -> list[float]:
        return [text.number(boxes[0].text_of(tag), f"<{tag}>") for tag in tags]

    if boxes[0].tag == "robndbox":
        return around_rotated(around_centre(*numbers("cx", "cy", "w", "h")), math.degrees(*numbers("angle")))
    angles = [
        one.text_of("value")
        for one in thing.all("attributes", "attribute")
        if one.text_of("name") == "rotation"
    ]
    return around_rotated(
        numbers("xmin", "ymin", "xmax", "ymax"), text.number(angles[0], "rotation") if angles else 0
    )


def _files_by_split(files: list[File], builder: DatasetBuilder) -> Iterator[tuple[str, File]]:
    survey = builder.survey
    by_lists: dict[tuple[Path, ...], list[File]] = {}
    for file in files:
        if lists := survey.image_sets(file.folder):
            by_lists.setdefault(lists, []).append(file)
        else:
            yield survey.split_of(file.folder), file
    for lists, listed in by_lists.items():
        # The lists for each class and for other tasks say nothing that the XML files do not.
        sets = lists[0].parent if lists[0].parent.name.lower() == "imagesets" else lists[0].parent.parent
        survey.used.update(
            File(folder, name) for folder, contents in survey.listing.walk(sets) for name in contents.others
        )
        yield from _listed(lists, listed, builder)


def _listed(
    lists: tuple[Path, ...], files: list[File], builder: DatasetBuilder
) -> Iterator[tuple[str, File]]:
    by_stem: dict[str, list[File]] = {}
    for file in files:
        by_stem.setdefault(_stem(file.name), []).append(file)
    members: dict[str, dict[File, None]] = {split: {} for split in names.SPLITS}
    # `trainval` comes last, and gives to `train` only what the other lists have not placed.
    for path in sorted(lists, key=lambda path: "trainval" in path.stem.lower()):
        split = names.split_called(path.stem) or "all"
        if not builder.survey.wants(split):
            continue
        for line, entry in text.entries(path, MAX_DATASET_FILE_BYTES):
            with builder.noting_faults(File.at(path), split, line):
                for file in _files_for(entry, by_stem, path, line):
                    if "trainval" not in path.stem.lower() or file not in members["val"]:
                        members[split][file] = None
    for file in files:
        if not builder.survey.skipped_test and not any(file in listed for listed in members.values()):
            builder.report(Kind.LEFT_OUT, file.path, f"is in none of the lists in {lists[0].parent}")
    return ((split, file) for split, listed in members.items() for file in listed)


def _files_for(entry: str, by_stem: dict[str, list[File]], path: Path, line: int) -> list[File]:
    """There are several if each class has a folder of labels."""
    *folders, name = names.path_parts(entry) or [entry]
    if not (files := by_stem.get(_stem(name))):
        raise BadLabel(path, f"{entry!r} has no XML file: add one, or remove the line", line)
    return [file for file in files if file.folder.name in folders[-1:]] or files


def _stem(name: str) -> str:
    return image_stem(names.folded(name).removesuffix(".xml"))


FORMAT = Format("VOC", (".xml",), lambda _, start: _ROOT_TAG.search(start), _read, together, per_image=True)
