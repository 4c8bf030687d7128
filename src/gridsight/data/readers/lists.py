"""Caffe's lists: an image's path and its class on each row."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from gridsight.core.images import IMAGE_SUFFIXES
from gridsight.data import names
from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset
from gridsight.data.limits import MAX_DATASET_FILE_BYTES
from gridsight.data.listing import is_image
from gridsight.data.paths import File
from gridsight.data.problems import BadLabel, Kind, Problem, quoted
from gridsight.data.readers import text
from gridsight.data.readers.base import Format
from gridsight.data.readers.tags import refuse_a_row_per_label, split_lists
from gridsight.data.readers.yolo_config import class_list

_SUFFIXES = "|".join(map(re.escape, sorted(IMAGE_SUFFIXES)))
_ROW = re.compile(rf'"?(.*?(?:{_SUFFIXES}))"?[\s,;]+(\S.*)', re.IGNORECASE)
_NUMBERS = re.compile(r"[-\d.\s,;]+")
_NAME_AND_BOX = re.compile(r"(.*?[^\W\d].*?)(?:[\s,;]+-?[\d.]+){4}")
_MOST_LEVELS = 3
"""A list may give a fine class and then coarser ones. Four numbers are more likely a box."""


def _parse(row: str) -> tuple[str, str, bool]:
    """The image, its class, and whether more values follow."""
    if not (match := _ROW.fullmatch(row)) or is_image(match[2]):
        raise ValueError(f"{quoted(row)} is not an image's path and then its class")
    image, rest = match[1], match[2].strip('",;\t ')
    if not _NUMBERS.fullmatch(rest):
        boxed = len(rest) < 200 and _NAME_AND_BOX.fullmatch(rest)
        if not boxed and (len(re.findall(r"(?<!\w)\d+(?!\w)", rest)) > _MOST_LEVELS or len(rest.split()) > 5):
            raise ValueError(f"{quoted(rest)} is not a class: save the list as CSV with a header")
        return image, boxed[1] if boxed else rest, bool(boxed)
    numbers = re.split(r"[\s,;]+", rest)
    if len(numbers) > _MOST_LEVELS or not re.fullmatch(r"-?\d+(\.0*)?", numbers[0]):
        raise ValueError(f"{quoted(rest)} is not a class: save the list as CSV with a header")
    return image, numbers[0].partition(".")[0], len(numbers) > 1


def _rows(path: Path) -> Iterator[tuple[int, str]]:
    """Without a header, which names no image and has no number."""
    for position, (line, row) in enumerate(text.entries(path, MAX_DATASET_FILE_BYTES)):
        if position or re.search(r"[\d.]", row):
            yield line, row


def _recognise(path: Path, start: bytes) -> bool:
    lines = list(filter(None, map(str.strip, start.decode(errors="replace").splitlines()[:20])))
    rows = [row for row in lines if len(row) < 1000 and _ROW.fullmatch(row)]
    # Prose may mention an image too, but not on most of its lines.
    if not rows or 2 * len(rows) < len(lines) or names.is_note(path.name):
        return False
    try:
        _parse(rows[0])
    except ValueError as error:
        raise BadLabel(path, str(error)) from error
    return True


def _read(files: list[File], builder: DatasetBuilder) -> Dataset:
    longer: tuple[Path, int] | None = None
    for file in files:
        split = builder.survey.split_of_file(file)
        for line, row in _rows(file.path):
            with builder.noting_faults(file, split, line):
                written, name, has_more = _parse(row)
                # Tiny ImageNet's `val` has a box after each class. Elsewhere the boxes are the point.
                if has_more and split in ("train", "all") and not name.isdigit():
                    raise ValueError(
                        "has a box: save the list as CSV under `image,label,xmin,ymin,xmax,ymax`"
                    )
                image, label = builder.finder.find_or_expect(written, file.folder, split), builder.label(name)
                builder[split].add_label(builder[split].add_image(image, file), label, line)
                longer = longer or ((file.path, line) if has_more else None)
    builder.report_unlabelled()
    dataset = refuse_a_row_per_label(builder.build("classification", "list"))
    numbered = bool(dataset.classes) and all(name.isascii() and name.isdigit() for name in dataset.classes)
    by_folder = _folder_names(dataset) if numbered else None
    if longer and numbered and not by_folder:
        raise BadLabel(
            longer[0],
            "any of the row's numbers could be the class: save the list as CSV with a header",
            longer[1],
        )
    if longer:
        note = Problem(Kind.LEFT_OUT, longer[0], "the values after each class are not read", longer[1])
        dataset = replace(dataset, problems=(*dataset.problems, note))
    if not numbered:
        return split_lists(dataset, plural=False)
    return replace(dataset, classes=by_folder or _listed_names(dataset, files[0], builder) or dataset.classes)


def _folder_names(dataset: Dataset) -> tuple[str, ...] | None:
    """The names of the images' folders, if each number has its own."""
    pairs = {
        (label, names.tidy(split.paths.folders[folder].name))
        for split in dataset.splits.values()
        for label, folder in np.unique([split.labels, split.paths.folder_positions()], axis=1).T.tolist()
    }
    folders = tuple(name for _, name in sorted(pairs))
    is_one_to_one = len(set(folders)) == len(pairs) == len(dataset.classes) > 1
    return folders if is_one_to_one and all(map(names.could_be_class, folders)) else None


def _listed_names(dataset: Dataset, file: File, builder: DatasetBuilder) -> tuple[str, ...] | None:
    """From a list of classes beside the labels, in which the first line is class 0."""
    for folder in dict.fromkeys((file.folder, builder.survey.root)):
        for listed in (File(folder, name) for name in builder.survey.listing[folder].others):
            if names.is_class_list(listed.name) and not _recognise(listed.path, text.sample_of(listed.path)):
                classes, numbers = (
                    list(map(names.tidy, class_list(listed.path))),
                    list(map(int, dataset.classes)),
                )
                if max(numbers) >= len(classes) or len({classes[at] for at in numbers}) < len(numbers):
                    raise BadLabel(
                        listed.path, f"needs a name of its own for each class from 0 to {max(numbers)}"
                    )
                return tuple(classes[at] for at in numbers)
    return None


FORMAT = Format("Caffe", (".txt", ".list"), _recognise, _read)
