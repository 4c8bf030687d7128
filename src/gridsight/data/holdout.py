"""A validation split for data that has none."""

import numpy as np

from gridsight.core.arrays import Flags, Indices
from gridsight.data.dataset import Split, offsets_of

FRACTION = 0.2
MAX_IMAGES = 5000
"""Enough to tell models apart; more would only take time from training."""


def hold_out(split: Split, identities: Indices, seed: int) -> Flags:
    """(images,) marks about a fifth of each class for validation.

    Images with equal `identities` are copies, and stay on one side. An image counts towards the rarest
    class in it, and no class loses its last training image, so a tiny split may have none marked.
    """
    # Groups are numbered by identity, not position, so the order of the files does not matter.
    distinct, groups = np.unique(identities, return_inverse=True)
    background = int(split.labels.max(initial=-1)) + 1
    counted = ~split.ignored
    pairs = np.unique(groups[split.owners()[counted]] * background + split.labels[counted])
    pair_groups, pair_classes = np.divmod(pairs, max(background, 1))
    starts = offsets_of(np.bincount(pair_groups, minlength=len(distinct)))
    in_train = np.bincount(pair_classes, minlength=background)

    rarity = np.argsort(np.argsort(in_train, kind="stable"))
    strata = np.full(len(distinct), background)
    np.minimum.at(strata, pair_groups, rarity[pair_classes])
    sizes = np.bincount(strata)
    fraction = min(FRACTION, MAX_IMAGES / len(split))
    quotas = np.maximum(np.round(sizes * fraction), np.arange(len(sizes)) < background)

    held = np.zeros(len(distinct), np.bool_)
    for group in np.random.default_rng(seed % 2**64).permutation(len(distinct)).tolist():
        if quotas[strata[group]] < 1:
            continue
        classes = pair_classes[starts[group] : starts[group + 1]]
        if (in_train[classes] > 1).all():
            held[group] = True
            in_train[classes] -= 1
            quotas[strata[group]] -= 1
    return held[groups]
