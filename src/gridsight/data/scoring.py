"""A dataset made ready for scoring: which images, and which of them a model has learned from."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from gridsight.core.arrays import Flags
from gridsight.core.card import Card
from gridsight.core.errors import GridsightError
from gridsight.core.progress import progress_bar
from gridsight.data import names
from gridsight.data.background import read_background
from gridsight.data.dataset import Dataset, Split
from gridsight.data.hashes import decode_hashes, look_up
from gridsight.data.index import Location, Locations, fitted, index_dataset
from gridsight.data.inspection import inspect
from gridsight.data.problems import Kind, refuse, summarise
from gridsight.data.splits import NO_EMPTY_IMAGES, TrainingData, training_data

log = logging.getLogger("gridsight")

_PREFERENCE = ("test", "val", "all", "train")


@dataclass(frozen=True, eq=False)
class ScoringData:
    dataset: Dataset
    """With all its classes, but only the chosen split."""
    name: str
    split: Split
    """Any background images come last."""
    seen: Flags
    """(images,) those that the models are known to have learned from."""
    unreadable: Flags
    """(images,) those that are known not to decode. Whoever runs a model has to account for them."""


def scoring_data(
    path: Locations,
    images: Location | None = None,
    *,
    split: str | None = None,
    classes: Sequence[str] | None = None,
    background: Location | None = None,
    cards: Sequence[Card] = (),
    decoding: bool = False,
) -> ScoringData:
    """Of each dataset, the named split, or else `test`, or else `val`, or else the only one.

    Where a dataset has no `val`, that name means the images held out from the first of `cards`. Images are
    decoded if the cards know any, or with `decoding`.
    """
    dataset = index_dataset(path, images, classes=classes)
    name = split and (names.split_called(split) or split)
    held_out = name == "val" and _lacks_val(dataset)
    if held_out:
        data = validation_data(cards[0] if cards else None, path, images, classes=classes)
        # Its boxes are fitted, and its problems are those of the images that were left out.
        dataset, chosen, name = replace(data.dataset, problems=()), data.val, "val"
        for warning in data.warnings:
            if background is None or warning != NO_EMPTY_IMAGES:
                log.warning("%s", warning)
    else:
        dataset, chosen, name = _chosen(dataset, name)
    if background is not None:
        chosen = chosen.joined(read_background(background, single_label=not cards[0].thresholds))

    dataset = replace(dataset, splits={name: chosen})
    known = decode_hashes(entry for card in cards for entry in card.provenance.seen)
    seen = unreadable = np.zeros(len(chosen), bool)
    if decoding or len(known):
        with progress_bar("Checking") as progress:
            dataset, inspections = inspect(dataset, decoding=True, progress=progress)
        refuse(dataset.problems, Kind.MALFORMED)
        found = inspections[name]
        seen, unreadable = (
            look_up(found.digests, found.thumbnails, known)[0] & found.readable,
            ~found.readable,
        )
    else:
        dataset = fitted(dataset)
    for line in summarise(dataset.problems):
        log.warning("%s", line)
    return ScoringData(dataset, name, dataset.splits[name], seen, unreadable)


def validation_data(
    card: Card | None,
    path: Locations,
    images: Location | None = None,
    *,
    classes: Sequence[str] | None = None,
    seconds: float = math.inf,
) -> TrainingData:
    """The data divided so that `val` is what a trained model may be judged on: on its own data, its run's."""
    if card is None or not card.provenance.predates_hashes:
        return training_data(path, images, seed=0, classes=classes, ancestor=card, seconds=seconds)
    provenance = card.provenance
    own_share = _lacks_val(index_dataset(path, images, classes=classes, with_test=False))
    return training_data(
        path,
        images,
        seed=provenance.seed or 0,
        classes=classes,
        resumed=card,
        seconds=seconds,
        settle=lambda affordable: provenance.sample_share if own_share else affordable,
    )


def _lacks_val(dataset: Dataset) -> bool:
    """Whether any of the sources has training images, but no `val`."""
    having = {name: set(split.sources.tolist()) for name, split in dataset.splits.items()}
    return bool((having.get("train", set()) | having.get("all", set())) - having.get("val", set()))


def _chosen(dataset: Dataset, asked: str | None) -> tuple[Dataset, Split, str]:
    """The dataset without other splits' problems, the images of every source, and a name for them."""
    if asked == "train" and dataset.splits.keys() == {"all"}:
        asked = "all"
    if asked is not None and asked not in dataset.splits:
        raise GridsightError(
            f"{dataset.title}: has no split '{asked}', only {', '.join(dataset.splits)}; name one of those"
        )
    parts, waiting = {}, set(range(len(dataset.sources)))
    for name in [asked] if asked else sorted(dataset.splits, key=_PREFERENCE.index):
        split = dataset.splits[name]
        if len(rows := np.flatnonzero(np.isin(split.sources, list(waiting)))):
            parts[name] = split.subset(rows)
            waiting -= set(parts[name].sources.tolist())
    for position in sorted(waiting):
        log.warning(
            "%s: has no images in '%s', so it is not scored", dataset.sources[position], "+".join(parts)
        )
    # A split that is absent because its files are faulty must not make way for another silently.
    elsewhere = dataset.splits.keys() - parts.keys()
    problems = tuple(problem for problem in dataset.problems if problem.split not in elsewhere)
    return replace(dataset, problems=problems), reduce(Split.joined, parts.values()), "+".join(parts)
