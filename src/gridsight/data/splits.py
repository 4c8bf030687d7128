"""A dataset made ready for training: checked, and divided into what is learned and what is validated on."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from gridsight.core.arrays import Flags
from gridsight.core.card import Card
from gridsight.core.errors import GridsightError
from gridsight.core.images import read_samples
from gridsight.core.pixels import IntensityRange, fit_intensity_range, robust_extremes
from gridsight.core.threads import map_ahead
from gridsight.data.background import BACKGROUND, is_background, read_background
from gridsight.data.checks import audit
from gridsight.data.dataset import Dataset, Split
from gridsight.data.hashes import Hashes, decode_hashes, encode_hashes
from gridsight.data.holdout_format1 import hashes_by_seed, sides_by_seed
from gridsight.data.index import Location, Locations, index_dataset
from gridsight.data.inspection import Inspection, inspect
from gridsight.data.problems import Kind, refuse, summarise
from gridsight.data.sampling import affordable_share, sample_of, sampled
from gridsight.data.validation import Pool, choose_sides

NO_EMPTY_IMAGES = (
    "every val image has an object, so the scores say nothing of false alarms on other scenes; "
    "add --background with a folder of such images"
)
_IMAGES_FOR_INTENSITY = 100


@dataclass(frozen=True, eq=False)
class TrainingData:
    dataset: Dataset
    """Without its `test` split."""
    train: Split
    val: Split
    """Both end with their share of any background images."""
    summary: str
    """Two lines on what was found and held out."""
    warnings: list[str]
    """A line for each kind of thing that was repaired, left out or found suspect."""
    share: float
    """Of the dataset's images, those that there was time for."""
    fingerprint: dict[str, str]
    """Differs if the classes, the pixels or the labels do, but not if the dataset has only moved."""
    train_hashes: Hashes
    val_hashes: Hashes
    inherited: tuple[str, ...]
    """The starting weights' `provenance.seen`."""
    deep: Split
    """Some of the training images with more than 8 bits a sample."""

    @property
    def multi_label(self) -> bool:
        one_each = self.train.has_one_label_each() and self.val.has_one_label_each()
        return self.dataset.task == "classification" and not one_each

    def train_and_val(self) -> Split:
        return self.train if self.val is self.train else self.train.joined(self.val)

    def seen(self, *, with_val: bool = False) -> tuple[str, ...]:
        """The `provenance.seen` of a model that learns from `train` and, `with_val`, from `val` too."""
        hashes = np.append(self.train_hashes, self.val_hashes) if with_val else self.train_hashes
        return *self.inherited, encode_hashes(np.setdiff1d(hashes, decode_hashes(self.inherited)))

    def intensity_range(self) -> IntensityRange | None:
        """For a card's `resize`. None if no training image is deep."""
        return fit_intensity_range(
            map_ahead(lambda path: robust_extremes(read_samples(path)), self.deep.paths)
        )


def training_data(
    path: Locations,
    images: Location | None = None,
    *,
    seed: int,
    classes: Sequence[str] | None = None,
    background: Location | None = None,
    ancestor: Card | None = None,
    resumed: Card | None = None,
    seconds: float = math.inf,
    settle: Callable[[float], float] = float,
) -> TrainingData:
    """Checked, readable images to train and validate on. The `test` split is never opened.

    `val` has nothing that `ancestor`, the card of the starting weights, has learned from. Given the card of a
    `resumed` run instead, the images are divided as they were for that run.

    If checking every image would take longer than `seconds`, a sample is used. Training on an image costs
    far more than checking it, so a run that short could not have seen the others anyway. `settle` is given
    the share of the images that there is time for, and returns the share to use.
    """
    dataset = index_dataset(path, images, classes=classes, with_test=False)
    refuse(dataset.problems, Kind.MALFORMED)
    source = next((name for name in ("train", "all") if name in dataset.splits), None)
    if source is None:
        raise GridsightError(
            f"{dataset.title}: has no 'train' split; name a dataset that has one, or no splits"
        )
    splits = dict(dataset.splits)
    if background is not None:
        one_each = all(split.has_one_label_each() for split in splits.values())
        splits[BACKGROUND] = read_background(
            background, single_label=dataset.task != "detection" and one_each
        )
    share = settle(affordable_share(splits, seconds))
    splits, warnings = sampled(splits, share, seed)
    dataset, splits, inspections = _checked(dataset, splits, source)
    if skipped := sum(int((~found.readable).sum()) for found in inspections.values()):
        warnings.append(f"skipped {skipped:,} missing or unreadable image{'s' * (skipped > 1)}")
    format_1 = resumed is not None and resumed.provenance.predates_hashes
    fingerprint = _fingerprint(dataset, splits, inspections, with_groups=not format_1)
    pool, deep = _pooled(splits, inspections)

    inherited = resumed.provenance.seen[:-1] if resumed else ancestor.provenance.seen if ancestor else ()
    if ancestor and not resumed and ancestor.provenance.predates_hashes:
        inherited, notes = hashes_by_seed(ancestor, dataset, pool, share)
        warnings += notes
    sides = sides_by_seed(pool, seed) if format_1 else choose_sides(pool, decode_hashes(inherited))
    train = pool.split.subset(np.flatnonzero(sides.train))
    val = train if sides.val is sides.train else pool.split.subset(np.flatnonzero(sides.val))

    held = sides.val & ~sides.train & ~pool.given & ~is_background(pool.split)
    held_out = f", held out from '{source}'" * bool(held.any())
    summary = (
        f"{dataset.title}: {dataset.format}, {dataset.task}, {len(dataset.classes):,} classes\n"
        f"train: {_amount(dataset, train)}; val: {_amount(dataset, val)}{held_out}"
    )
    if dataset.task == "detection" and np.diff(val.offsets).all():
        warnings.append(NO_EMPTY_IMAGES)
    return TrainingData(
        dataset,
        train,
        val,
        summary,
        warnings + sides.warnings + summarise(dataset.problems),
        share,
        fingerprint,
        pool.hashes[sides.train],
        pool.hashes[sides.val],
        inherited,
        sample_of(pool.split.subset(np.flatnonzero(deep & sides.train)), _IMAGES_FOR_INTENSITY, seed=0),
    )


def _checked(
    dataset: Dataset, splits: dict[str, Split], source: str
) -> tuple[Dataset, dict[str, Split], dict[str, Inspection]]:
    """Decode every image, and refuse what cannot be learned from. `splits` may have the background too."""
    dataset, inspections = audit(replace(dataset, splits={name: splits[name] for name in dataset.splits}))
    refuse(dataset.problems, Kind.MALFORMED)
    readable = inspections[source].readable
    if not readable.any():
        refuse(dataset.problems, Kind.UNREADABLE)
    refuse(dataset.problems, Kind.UNLEARNABLE)
    if dataset.splits[source].subset(np.flatnonzero(readable)).ignored.all():
        lacking = "boxes" if dataset.task == "detection" else "labels"
        raise GridsightError(
            f"{dataset.title}: '{source}' has no {lacking} to learn from; label some of its images"
        )
    others = {name: split for name, split in splits.items() if name not in dataset.splits}
    background, found = inspect(replace(dataset, splits=others), decoding=True)
    return (
        replace(dataset, problems=background.problems),
        dataset.splits | background.splits,
        inspections | found,
    )


def _pooled(splits: dict[str, Split], inspections: dict[str, Inspection]) -> tuple[Pool, Flags]:
    """The readable images of every split as one, and which of them are deep."""
    readable = np.concatenate([inspections[name].readable for name in splits])
    given = np.concatenate([np.full(len(split), name == "val") for name, split in splits.items()])[readable]
    digests, thumbnails, deep = (
        np.concatenate([getattr(inspections[name], column) for name in splits])
        for column in ("digests", "thumbnails", "deep")
    )
    inspections.clear()  # A million thumbnails take half a gigabyte, so one copy of them is enough.
    split = reduce(Split.joined, splits.values()).subset(np.flatnonzero(readable))
    return Pool.of(split, given, digests[readable], thumbnails[readable]), deep[readable]


def _fingerprint(
    dataset: Dataset, splits: dict[str, Split], inspections: dict[str, Inspection], *, with_groups: bool
) -> dict[str, str]:
    def digest(count: int, *parts: bytes) -> str:
        return f"{count:,} with digest {hashlib.sha256(b''.join(parts)).hexdigest()[:12]}"

    fingerprint = {"classes": digest(len(dataset.classes), repr(dataset.classes).encode())}
    for name, split in splits.items():
        found, labels = inspections[name], (split.offsets, split.labels, split.boxes, split.ignored)
        fingerprint[f"{name} images"] = digest(int(found.readable.sum()), found.digests.tobytes())
        fingerprint[f"{name} labels"] = digest(len(split.labels), *(column.tobytes() for column in labels))
        if with_groups and split.groups.any():
            fingerprint[f"{name} groups"] = digest(len(np.unique(split.groups)), split.groups.tobytes())
    return fingerprint


def _amount(dataset: Dataset, split: Split) -> str:
    background = int(is_background(split).sum())
    parts = [f"{len(split) - background:,} images"]
    if dataset.task == "detection":
        parts.append(f"{len(split.boxes):,} boxes")
    elif not split.has_one_label_each():
        parts.append(f"{len(split.labels):,} labels")
    return ", ".join(parts + [f"{background:,} background image{'s' * (background > 1)}"] * bool(background))
