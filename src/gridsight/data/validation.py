"""Choosing what a run validates on, so that neither it nor its ancestors have learned any of it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gridsight.core.arrays import Flags, Indices
from gridsight.core.progress import progress_bar
from gridsight.data.dataset import Split
from gridsight.data.duplicates import Duplicates, find_duplicates
from gridsight.data.fingerprints import Thumbnails
from gridsight.data.hashes import Hashes, image_hashes, look_up
from gridsight.data.holdout import Groups, group_images, hold_out

_NOTABLE_SHARE = 1 / 3
"""Of a given `val`. Plain images resemble each other by chance, so fewer near-duplicates mean little."""


class Sides(NamedTuple):
    """Of the images of a pool. Some may be on neither."""

    train: Flags
    val: Flags
    warnings: list[str]


@dataclass(frozen=True, eq=False)
class Pool:
    """The readable images that a run may use: its `train` and `val` splits, and any background."""

    split: Split
    given: Flags
    """(images,) those of `val`."""
    digests: Indices
    thumbnails: Thumbnails
    duplicates: Duplicates
    hashes: Hashes

    @classmethod
    def of(cls, split: Split, given: Flags, digests: Indices, thumbnails: Thumbnails) -> "Pool":
        with progress_bar("Grouping") as progress:
            duplicates = find_duplicates(digests, thumbnails, progress)
        hashes = image_hashes(digests, thumbnails, duplicates.group_sizes())
        return cls(split, given, digests, thumbnails, duplicates, hashes)

    def labelled(self, images: Flags) -> Flags:
        """(rows,) the labels of `images` that count."""
        return images[self.split.owners()] & ~self.split.ignored


def choose_sides(pool: Pool, known: Hashes) -> Sides:
    """`known` are the hashes of what the starting weights have learned from."""
    train, val, warnings = _without_copies(pool)
    groups = group_images(pool.split, pool.duplicates)
    seen, _ = look_up(pool.digests, pool.thumbnails, known)
    unseen = _completed(pool, Sides(train, val & ~seen, warnings), groups, seen)
    if pool.labelled(unseen.val).any():
        count = int((val & seen).sum())
        note = f"left out of val: {count:,} images that the starting weights have learned from"
        return unseen._replace(warnings=unseen.warnings + [note] * bool(count))

    # What follows makes for scores that are too high, so each step is taken only if the last found nothing.
    nothing = np.zeros_like(seen)
    if pool.labelled((sides := _completed(pool, Sides(train, val, warnings), groups, nothing)).val).any():
        note = "the starting weights have learned from every image that could be held out; add new images"
    else:
        ungrouped = replace(pool, split=replace(pool.split, groups=np.zeros_like(pool.split.groups)))
        copies = Groups(pool.duplicates.distinct, nothing)
        sides = _completed(ungrouped, Sides(train, val, warnings), copies, nothing)
        note = "the images form too few groups to hold one out, so groups were divided; add other scenes"
    if not pool.labelled(sides.val).any():
        sides = Sides(train, train, warnings)
        note = "too few to hold any out, so val is the training images; add more"
    return sides._replace(warnings=[f"val scores will be too high: {note}", *sides.warnings])


def _without_copies(pool: Pool) -> Sides:
    """The given splits, with each image that is in both left out of training, if training can spare them."""
    train, val = ~pool.given, pool.given.copy()
    in_train, matched = look_up(pool.digests[val], pool.thumbnails[val], pool.hashes[train])
    if not in_train.any():
        return Sides(train, val, [])
    kept = train & ~np.isin(pool.hashes, matched)
    before, after = (np.unique(pool.split.labels[pool.labelled(images)]) for images in (train, kept))
    if len(before) == len(after) and kept.sum() >= train.sum() / 2:
        return Sides(kept, val, [f"left out of training: {(train & ~kept).sum():,} copies of val's images"])
    val[pool.given] = ~in_train
    return Sides(train, val, [f"left out of val: {in_train.sum():,} copies of training images"])


def _completed(pool: Pool, sides: Sides, groups: Groups, seen: Flags) -> Sides:
    """With images held out of each dataset that has no labels in `val`."""
    split, warnings = pool.split, list(sides.warnings)
    validated = split.sources[split.owners()[pool.labelled(sides.val)]]
    rows = np.flatnonzero(sides.train & ~np.isin(split.sources, validated))
    held = np.zeros(len(split), bool)
    if len(rows):
        held[rows] = hold_out(split.subset(rows), groups.ids[rows], pool.digests[rows], seen[rows])
    if (divided := int(groups.divided[rows].sum())) and held.any():
        warnings.append(
            f"{divided:,} images look too much alike to stay on one side. If they show one scene or object, "
            "val says little about others: add a `group` column or a val split"
        )
    related = int(np.isin(groups.ids[sides.val], groups.ids[sides.train]).sum())
    shares_a_group = np.intersect1d(split.groups[sides.val], split.groups[sides.train]).any()
    if shares_a_group or related > _NOTABLE_SHARE * sides.val.sum():
        warnings.append(
            f"{related:,} of val's {sides.val.sum():,} images have a near-duplicate or their group in train, "
            "which raises the scores; without a val split, gridsight keeps such images together"
        )
    return Sides(sides.train & ~held, sides.val | held, warnings)
