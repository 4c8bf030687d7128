"""Which reader claims each file that may hold labels."""

from bisect import insort
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gridsight.data import names
from gridsight.data.paths import File
from gridsight.data.problems import BadLabel, Problem
from gridsight.data.readers import (
    coco,
    createml,
    cvat,
    dota,
    kitti,
    label_studio,
    labelme,
    lists,
    table,
    text,
    via,
    voc,
    yolo,
)
from gridsight.data.readers.base import Format
from gridsight.data.survey import Survey

FORMATS = tuple(
    reader.FORMAT
    for reader in (voc, coco, cvat, labelme, label_studio, via, createml, kitti, dota, yolo, table, lists)
)
"""The first that recognises a file claims it. Where two hold the same labels, the earlier one is read."""


class Claims(NamedTuple):
    files: dict[Format, list[File]]
    unclaimed: dict[File, Problem | None]
    """With the reason why a reader declined the file, if one gave any."""


def claim_files(survey: Survey) -> Claims:
    """A file named after an image goes with its neighbours, unopened, and so even if it is damaged."""
    claims = Claims({format: [] for format in FORMATS}, {})
    of_neighbours: dict[tuple[Path, str], Format] = {}
    home = cache(lambda folder: names.label_folder(folder) or folder)

    def by_place(file: File) -> Format | None:
        if file.suffix == ".xml" and survey.image_sets(file.folder):
            return voc.FORMAT  # Any of these may belong to `test`, which training must not open.
        format = of_neighbours.get((home(file.folder), file.suffix))
        return format if format and survey.is_named_after_image(file) else None

    for file in survey.files():
        if format := by_place(file):
            claims.files[format].append(file)
        elif isinstance(found := _by_content(file), Format):
            claims.files[found].append(file)
            if found.per_image and survey.is_named_after_image(file):
                of_neighbours[home(file.folder), file.suffix] = found
        else:
            claims.unclaimed[file] = found
    for file in list(claims.unclaimed):
        if format := by_place(file):
            del claims.unclaimed[file]
            insort(claims.files[format], file)
    return claims


def _by_content(file: File) -> Format | Problem | None:
    if not (formats := [format for format in FORMATS if file.suffix in format.suffixes]):
        return None
    try:
        start = text.sample_of(path := file.path)
        return next((format for format in formats if format.recognise(path, start)), None)
    except BadLabel as error:
        return error.problem
