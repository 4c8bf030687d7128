"""A dataset made ready for one use: training or scoring."""

import hashlib
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gridsight.core.errors import GridsightError
from gridsight.data import names
from gridsight.data.checks import audit
from gridsight.data.dataset import Dataset, Split
from gridsight.data.holdout import hold_out
from gridsight.data.index import Location, fitted, index_dataset
from gridsight.data.inspection import seconds_per_image
from gridsight.data.problems import Kind, refuse, summarise
from gridsight.data.sampling import sample_of

log = logging.getLogger("gridsight")

_FEWEST_SAMPLED = 100


@dataclass(frozen=True, eq=False)
class TrainingData:
    dataset: Dataset
    """Without its `test` split."""
    train: Split
    val: Split
    summary: str
    """Two lines on what was found and held out."""
    warnings: list[str]
    """A line for each kind of thing that was repaired, left out or found suspect."""
    share: float
    """Of the dataset's images, those that there was time for."""
    fingerprint: dict[str, str]
    """Differs if the classes, the pixels or the labels do, but not if the dataset has only moved."""

    @property
    def multi_label(self) -> bool:
        one_each = self.train.has_one_label_each() and self.val.has_one_label_each()
        return self.dataset.task == "classification" and not one_each

    def train_and_val(self) -> Split:
        return self.train if self.val is self.train else self.train.joined(self.val)


@dataclass(frozen=True, eq=False)
class ScoringData:
    dataset: Dataset
    """With all its classes, but only the chosen split."""
    name: str
    split: Split


def training_data(
    path: Location,
    images: Location | None = None,
    *,
    seed: int,
    seconds: float = math.inf,
    settle: Callable[[float], float] = float,
) -> TrainingData:
    """Checked, readable images to train and validate on. The `test` split is never opened.

    If checking every image would take longer than `seconds`, a sample is used. Training on an image costs
    far more than checking it, so a run that short could not have seen the others anyway. `settle` is given
    the share of the images that there is time for, and returns the share to use.
    """
    dataset = index_dataset(path, images, with_test=False)
    refuse(dataset.problems, Kind.MALFORMED)
    source = next((name for name in ("train", "all") if name in dataset.splits), None)
    if source is None:
        raise GridsightError(f"{dataset.source}: has no 'train' split")
    share = settle(_affordable_share(dataset, seconds))
    dataset, warnings = _sampled(dataset, share, seed)
    dataset, inspections = audit(dataset)
    refuse(dataset.problems, Kind.MALFORMED)
    usable = {
        name: split.subset(np.flatnonzero(inspections[name].readable))
        for name, split in dataset.splits.items()
    }
    if not len(usable[source]):
        refuse(dataset.problems, Kind.UNREADABLE)
    refuse(dataset.problems, Kind.UNLEARNABLE)
    if not _has_labels(train := usable[source]):
        lacking = "boxes" if dataset.task == "detection" else "labels"
        raise GridsightError(f"{dataset.source}: '{source}' has no {lacking} to learn from")

    val, note = usable.get("val"), ""
    if val is None or not _has_labels(val):
        held = hold_out(train, inspections[source].digests[inspections[source].readable], seed)
        note = f", held out from '{source}'" + ("" if val is None else " because 'val' has nothing to score")
        if _has_labels(val := train.subset(np.flatnonzero(held))):
            train = train.subset(np.flatnonzero(~held))
        else:
            val, note = train, ""
            warnings.append("too few to hold any out: val is the training images, so scores will flatter")

    summary = (
        f"{dataset.source}: {dataset.format}, {dataset.task}, {len(dataset.classes):,} classes\n"
        f"train: {_amount(dataset, train)}; val: {_amount(dataset, val)}{note}"
    )
    if skipped := sum(int((~found.readable).sum()) for found in inspections.values()):
        warnings.append(f"skipped {skipped:,} missing or unreadable image{'s' * (skipped > 1)}")
    fingerprint = {"classes": _digest(len(dataset.classes), repr(dataset.classes).encode())}
    for name, split in dataset.splits.items():
        labels = (split.offsets, split.labels, split.boxes, split.ignored)
        fingerprint[f"{name} images"] = _digest(len(usable[name]), inspections[name].digests.tobytes())
        fingerprint[f"{name} labels"] = _digest(len(split.labels), *(column.tobytes() for column in labels))
    return TrainingData(
        dataset, train, val, summary, warnings + summarise(dataset.problems), share, fingerprint
    )


def scoring_data(path: Location, images: Location | None = None, *, split: str | None = None) -> ScoringData:
    """One split to score on: the named one, else `test`, else `val`, else the only one.

    Missing and unreadable images stay in it, so that whoever runs the model has to account for them.
    """
    dataset = index_dataset(path, images)
    if split is None:
        name = min(dataset.splits, key=("test", "val", "all", "train").index)
    elif (name := names.split_called(split) or split) not in dataset.splits:
        raise GridsightError(f"{dataset.source}: has no split '{split}', only {', '.join(dataset.splits)}")
    # A split that is absent because its files are faulty must not make way for another silently.
    elsewhere = dataset.splits.keys() - {name}
    problems = tuple(problem for problem in dataset.problems if problem.split not in elsewhere)
    dataset = fitted(replace(dataset, splits={name: dataset.splits[name]}, problems=problems))
    for line in summarise(dataset.problems):
        log.warning("%s", line)
    return ScoringData(dataset, name, dataset.splits[name])


def _affordable_share(dataset: Dataset, seconds: float) -> float:
    total = sum(map(len, dataset.splits.values()))
    if seconds == math.inf or total <= _FEWEST_SAMPLED:
        return 1.0
    return min(1.0, seconds / (total * seconds_per_image(max(dataset.splits.values(), key=len))))


def _sampled(dataset: Dataset, share: float, seed: int) -> tuple[Dataset, list[str]]:
    """That share of each split, and a note if it is not all."""
    total = sum(map(len, dataset.splits.values()))
    splits = {
        name: sample_of(split, max(int(share * len(split)), _FEWEST_SAMPLED), seed)
        for name, split in dataset.splits.items()
    }
    used = sum(map(len, splits.values()))
    notes = [f"there is time for only {used:,} of {total:,} images, chosen at random; more minutes use more"]
    return replace(dataset, splits=splits), notes if used < total else []


def _digest(count: int, *parts: bytes) -> str:
    return f"{count:,} with digest {hashlib.sha256(b''.join(parts)).hexdigest()[:12]}"


def _has_labels(split: Split) -> bool:
    return not split.ignored.all()


def _amount(dataset: Dataset, split: Split) -> str:
    if dataset.task == "detection":
        return f"{len(split):,} images, {len(split.boxes):,} boxes"
    return f"{len(split):,} images" + (
        "" if split.has_one_label_each() else f", {len(split.labels):,} labels"
    )
