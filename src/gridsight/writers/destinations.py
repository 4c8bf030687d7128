"""All the outputs of one run of predictions, opened and finished together."""

import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import TypedDict

from gridsight.core.card import Card
from gridsight.core.errors import GridsightError
from gridsight.core.files import expanded
from gridsight.core.results import Failure, Result
from gridsight.core.video import Frame
from gridsight.data.inputs import Found, has_frames, shard_of
from gridsight.writers.coco import coco_writer
from gridsight.writers.crops import crop_writer
from gridsight.writers.label_folders import voc_writer, yolo_writer
from gridsight.writers.pictures import picture_writer
from gridsight.writers.table import csv_writer
from gridsight.writers.targets import WHOLE, Write

log = logging.getLogger("gridsight")

type Place = str | os.PathLike[str] | None


class Destinations(TypedDict, total=False):
    """Named as the options of `gridsight predict` are."""

    draw: Place
    csv: Place
    crops: Place
    voc: Place
    yolo: Place
    coco: Place
    coco_ids: Place


class _NothingPredicted(Exception):
    """Raised through the writers, so that each leaves its earlier file as it was."""


@contextmanager
def open_writers(card: Card, inputs: Found, where: Destinations, shard: slice = WHOLE) -> Iterator[Write]:
    """One `Write` for them all. `inputs` are the whole job's, of which `shard` is written.

    Nothing is written if nothing could be predicted. A live source usually ends with Ctrl-C and cannot be
    read again, so whatever ends it, its files are finished first.
    """
    predicted = failed = live = False
    ending: BaseException | None = None

    def write(result: Result) -> None:
        nonlocal predicted, failed, live
        predicted |= not isinstance(result, Failure)
        failed |= isinstance(result, Failure)
        live |= isinstance(result.source, Frame) and result.source.live
        for one in writes:
            one(result)

    with suppress(_NothingPredicted), ExitStack() as stack:
        writes = [stack.enter_context(writer) for writer in _writers(card, inputs, where, shard)]
        try:
            yield write
        except BaseException as error:
            if not live:
                raise
            ending = error
        if failed and not predicted:
            raise _NothingPredicted
    if ending:
        raise ending


def _writers(
    card: Card, inputs: Found, where: Destinations, shard: slice
) -> Iterator[AbstractContextManager[Write]]:
    if unknown := where.keys() - Destinations.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
    paths = {name: expanded(place) for name, place in where.items() if place}  # type: ignore[arg-type]
    if ("coco" in paths) != ("coco_ids" in paths):
        raise GridsightError(
            "--coco and --coco-ids go together: results use the ids of the file that lists the images"
        )
    labels = [name for name in ("coco", "voc", "yolo") if name in paths]
    if card.task != "detection" and (boxes := [*labels, *paths.keys() & {"crops"}]):
        raise GridsightError(f"the model is a classifier, so it has no boxes for --{boxes[0]}; use --csv")
    videos = sum(map(has_frames, inputs))
    if labels and videos:
        if videos == len(inputs):
            raise GridsightError(f"--{labels[0]} labels image files, not a video's frames; use --csv")
        log.warning("--%s labels image files only, so it leaves out the videos", labels[0])
    if "csv" in paths:
        own = None if shard == WHOLE else shard_of(inputs, shard)
        yield csv_writer(paths["csv"], card.task, videos=videos > 0, shard=own)
    # The others place every input first. A table alone is spared that memory.
    every = list(inputs) if paths.keys() - {"csv"} else []
    if "coco" in paths:
        yield coco_writer(paths["coco"], every, paths["coco_ids"], shard)
    if "draw" in paths:
        yield picture_writer(paths["draw"], every, shard)
    if "crops" in paths:
        yield crop_writer(paths["crops"], every, shard)
    if "voc" in paths:
        yield voc_writer(paths["voc"], every, shard)
    if "yolo" in paths:
        yield yolo_writer(paths["yolo"], every, card.names, shard)
