"""Detections as a COCO results file, under the ids of the dataset that will score them."""

import json
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, repeat, takewhile
from pathlib import Path

import msgspec

from gridsight.core.errors import GridsightError
from gridsight.core.files import Output
from gridsight.core.results import Detections
from gridsight.data import names
from gridsight.data.readers.coco import recognise
from gridsight.data.readers.coco_file import Document, Id, Image, read_document
from gridsight.writers.targets import WHOLE, Origin, Write, boxes_only, still_images, text_file

log = logging.getLogger("gridsight")


class _Detection(msgspec.Struct, forbid_unknown_fields=True):
    """A file with any other field has been worked on by someone else."""

    image_id: Id
    category_id: Id
    bbox: list[float]
    score: float


@contextmanager
def coco_writer(
    path: Path, inputs: Sequence[Origin], ids_from: Path, shard: slice = WHOLE
) -> Iterator[Write]:
    """`ids_from` is the COCO file that lists the images. Its categories are matched by name."""
    document = _read_ids(ids_from)
    image_ids = _image_ids(still_images(inputs), document.images, ids_from)
    category_ids = {names.tidy(str(category.name)): category.id for category in document.categories}
    unknown: Counter[str] = Counter()
    separators = chain([""], repeat(",\n"))

    def recognises(existing: Path) -> bool:
        try:
            earlier = msgspec.json.decode(existing.read_bytes(), type=list[_Detection])
        except msgspec.DecodeError:
            return False
        own = {image_ids[image] for image in still_images(inputs[shard])}
        return shard == WHOLE or all(one.image_id in own for one in earlier)

    what = "a file of COCO results" + " for this shard's images alone" * (shard != WHOLE)
    with text_file(Output(what, recognises), path) as file:

        def write(result: Detections) -> None:
            if (image_id := image_ids.get(Path(result.source))) is None:
                raise GridsightError(f"{result.name}: is not among the inputs that {path} was opened for")
            rows = zip(result.labels.tolist(), result.scores.tolist(), result.boxes.tolist(), strict=True)
            for label, score, (left, top, right, bottom) in rows:
                if label not in category_ids:
                    unknown[label] += 1
                    continue
                box = [round(value, 2) for value in (left, top, right - left, bottom - top)]
                record = _Detection(image_id, category_ids[label], box, round(score, 6))
                file.write(next(separators) + json.dumps(msgspec.to_builtins(record)))

        file.write("[")
        yield boxes_only(path, write)
        file.write("]\n")
    for label, count in unknown.items():
        log.warning(
            "%s: has no category %r, so %d detections are left out of %s", ids_from, label, count, path
        )


def _read_ids(ids_from: Path) -> Document:
    if ids_from.is_dir():
        raise GridsightError(f"{ids_from}: is a folder: name the COCO file whose ids the results should use")
    recognise(ids_from)
    return read_document(ids_from)


def _image_ids(images: Sequence[Path], listed: list[Image], ids_from: Path) -> dict[Path, Id]:
    """Each image takes the id of the one entry whose `file_name` shares the longest ending with its path."""
    by_ending: dict[tuple[str, ...], list[Image]] = {}
    for entry in listed:
        for ending in _endings(names.path_parts(entry.name)):
            by_ending.setdefault(ending, []).append(entry)
    owners: dict[Id, Path] = {}
    for image in images:
        endings = list(takewhile(by_ending.__contains__, _endings(image.absolute().parts)))
        if not endings:
            raise GridsightError(
                f"{ids_from}: does not list {image}, so it has no id; add it there, or leave it out"
            )
        entries = by_ending[endings[-1]]
        entries = [entry for entry in entries if len(names.path_parts(entry.name)) == len(endings)] or entries
        if len(entries) > 1:
            raise GridsightError(
                f"{ids_from}: {image} could be {entries[0].name!r} or {entries[1].name!r}; "
                "put the images in the folders that it names"
            )
        if (other := owners.setdefault(entries[0].id, image)) != image:
            raise GridsightError(
                f"{ids_from}: {entries[0].name!r} could be {other} or {image}; leave one of them out"
            )
    return {image: id for id, image in owners.items()}


def _endings(parts: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """The last part of a path, then the last two, and so on."""
    tidied = tuple(map(names.tidy, parts))
    return (tidied[start:] for start in reversed(range(len(tidied))))
