"""The validation split that format 1 runs held out. It must not change: their files record only its seed."""

from dataclasses import replace

import numpy as np

from gridsight.core.arrays import Flags, Indices
from gridsight.core.card import Card
from gridsight.data.background import is_background
from gridsight.data.dataset import Dataset, Split, offsets_of
from gridsight.data.hashes import encode_hashes
from gridsight.data.validation import Pool, Sides

_FRACTION = 0.2
_MAX_IMAGES = 5000


def sides_by_seed(pool: Pool, seed: int) -> Sides:
    """As a format 1 run had them."""
    train, val = ~pool.given, pool.given.copy()
    if not pool.labelled(val).any():
        val[:] = False
        val[train] = _hold_out(pool.split.subset(np.flatnonzero(train)), pool.digests[train], seed)
    return Sides(train & ~val, val, []) if pool.labelled(val).any() else Sides(train, train, [])


def hashes_by_seed(
    ancestor: Card, dataset: Dataset, pool: Pool, share: float
) -> tuple[tuple[str, ...], list[str]]:
    """The hashes of what a format 1 model would have learned from these images, and any warning."""
    provenance = ancestor.provenance
    if provenance.dataset != dataset.name and not set(ancestor.names) <= set(dataset.classes):
        return (), []
    doubt = "the starting weights are of format 1, which does not record the images that it learned from"
    warnings = [f"{doubt}; val is unseen only if these are the very images of that run, or all new"]
    warnings *= not pool.labelled(pool.given).any()
    if min(share, provenance.sample_share) < 1:
        return (), [f"{doubt}, so val may hold some of them"] * len(warnings)
    rows = np.flatnonzero(~is_background(pool.split))
    labelled = replace(
        pool, split=pool.split.subset(rows), given=pool.given[rows], digests=pool.digests[rows]
    )
    return (encode_hashes(pool.hashes[rows[sides_by_seed(labelled, provenance.seed or 0).train]]),), warnings


def _hold_out(split: Split, identities: Indices, seed: int) -> Flags:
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
    fraction = min(_FRACTION, _MAX_IMAGES / len(split))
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
