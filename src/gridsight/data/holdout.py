"""A validation split for data that has none, in which an image's side follows from its pixels.

Near-duplicates, and images with one value in a `group` column, form a group. Each group draws a number from 0
to 1 from its hash, and is held out if that is under a fifth. So no name, order, seed or other image matters.
"""

from typing import NamedTuple

import numpy as np

from gridsight.core.arrays import Flags, Indices
from gridsight.data.background import is_background
from gridsight.data.dataset import Split, offsets_of
from gridsight.data.duplicates import NEAR, Duplicates, connected_components
from gridsight.data.fingerprints import scrambled

FRACTION = 0.2
MAX_IMAGES = 5000
"""Enough to tell models apart; more would only take time from training."""

_SPARE_DRAWS = 2.5
"""Times the fraction: the draws that may stand in for seen groups. Half of new images are still learned."""
_STRICTER_SIMILARITIES = (0.9, 0.97, np.inf)
_LARGE_SHARE, _DOMINANT_SHARE = 1 / 3, 2 / 3
"""Of a class. A large group is held out only for want of another, and a dominant one leaves too few."""
_MOST_IN_DOMINANT_GROUPS = 0.25


class Groups(NamedTuple):
    ids: Indices
    """(images,) equal for images that must stay on one side."""
    divided: Flags
    """(images,) those whose near-duplicates were too many for that."""


def group_images(split: Split, duplicates: Duplicates) -> Groups:
    """Where most of a class looks alike, as with a fixed camera, only ever closer copies stay together."""
    ids = loosest = _with_declared(duplicates.groups(NEAR), split.groups)
    for least_similarity in _STRICTER_SIMILARITIES:
        strata = _Strata(split, ids)
        dominant = (strata.shares > _DOMINANT_SHARE)[strata.group_of]
        if dominant.mean() <= _MOST_IN_DOMINANT_GROUPS:
            break
        stricter = _with_declared(duplicates.groups(least_similarity), split.groups)
        ids = np.where(dominant, stricter, ids)
    return Groups(ids, np.bincount(ids)[ids] < np.bincount(loosest)[loosest])


def hold_out(split: Split, groups: Indices, digests: Indices, seen: Flags) -> Flags:
    """(images,) marks about a fifth for validation, and no group that has a `seen` image.

    Every class gets at least one group on each side if it can, and training comes first, so a tiny split
    may have none marked.
    """
    strata = _Strata(split, groups)
    keys = np.full(len(strata.sizes), np.iinfo(np.int64).max)
    # A declared group draws by its name, which stays the same as images are added to it.
    declared = np.bincount(strata.group_of, split.groups != 0)[strata.group_of] > 0
    deciding = (split.groups != 0) | ~declared
    np.minimum.at(keys, strata.group_of[deciding], np.where(declared, split.groups, digests)[deciding])
    draws = scrambled(keys) / 2.0**64
    draws = np.where(
        (strata.sizes > 1) & (strata.shares > _LARGE_SHARE), 1 + strata.shares + draws / 1e6, draws
    )
    eligible = (np.bincount(strata.group_of, seen) == 0) & (strata.sizes <= _DOMINANT_SHARE * len(split))

    fraction = min(FRACTION, MAX_IMAGES / len(split))
    quotas = np.bincount(strata.stratum, strata.sizes * (draws < fraction))
    held = np.zeros(len(keys), bool)
    order = np.argsort(draws)
    for group in order[(eligible & (draws < _SPARE_DRAWS * fraction))[order]].tolist():
        if quotas[strata.stratum[group]] > 0 and strata.take(group):
            held[group] = True
            quotas[strata.stratum[group]] -= strata.sizes[group]
    for label in np.argsort(strata.groups_per_class, kind="stable").tolist():
        if strata.in_train[label] == strata.groups_per_class[label]:
            having = strata.groups_with(label)
            having = having[eligible[having]]
            held[next(([one] for one in having[np.argsort(draws[having])] if strata.take(one)), [])] = True
    return held[strata.group_of]


class _Strata:
    """The classes of each group. A group counts towards its rarest.

    Images without labels are one more class, and background images another.
    """

    def __init__(self, split: Split, groups: Indices) -> None:
        _, self.group_of, self.sizes = np.unique(groups, return_inverse=True, return_counts=True)
        counted = split.keeping(~split.ignored)
        empty, classes = np.flatnonzero(np.diff(counted.offsets) == 0), int(split.labels.max(initial=-1)) + 3
        owners = np.append(counted.owners(), empty)
        labels = np.append(counted.labels, classes - 2 + is_background(split)[empty])
        self._groups, self._classes = np.divmod(np.unique(self.group_of[owners] * classes + labels), classes)
        self._starts = offsets_of(np.bincount(self._groups, minlength=len(self.sizes)))
        self.groups_per_class = np.bincount(self._classes, minlength=classes)
        self.in_train = self.groups_per_class.copy()

        rarity = np.argsort(np.argsort(np.bincount(labels, minlength=classes), kind="stable"))
        self.stratum = np.full(len(self.sizes), classes)
        np.minimum.at(self.stratum, self._groups, rarity[self._classes])
        self.shares = self.sizes / np.bincount(self.stratum, self.sizes)[self.stratum]
        """(groups,) of the images in each one's stratum."""

    def groups_with(self, label: int) -> Indices:
        return self._groups[np.equal(self._classes, label)]

    def take(self, group: int) -> bool:
        """Take the group out of training, unless a class would lose its last."""
        classes = self._classes[self._starts[group] : self._starts[group + 1]]
        if spare := bool((self.in_train[classes] > 1).all()):
            self.in_train[classes] -= 1
        return spare


def _with_declared(groups: Indices, declared: Indices) -> Indices:
    """The two groupings joined, with each group's first image as its id."""
    images, pairs = np.arange(len(groups)), []
    for ids in (groups, np.where(declared == 0, -1 - images, declared)):
        _, firsts, positions = np.unique(ids, return_index=True, return_inverse=True)
        pairs.append([images, firsts[positions]])
    return connected_components(len(groups), np.hstack(pairs))
