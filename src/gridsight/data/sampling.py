"""Part of a dataset, for when a time budget cannot afford all of it."""

import math

import numpy as np

from gridsight.data.dataset import Split
from gridsight.data.inspection import seconds_per_image

_FEWEST_SAMPLED = 100
_GROUPING_SECONDS_PER_IMAGE = 2e-4


def sample_of(split: Split, count: int, seed: int) -> Split:
    """About `count` images in their order, chosen at random but with every class of `split` among them."""
    if count >= len(split):
        return split
    random = np.random.default_rng(seed)
    rows = random.permutation(np.flatnonzero(~split.ignored))
    one_of_each = split.owners()[rows[np.unique(split.labels[rows], return_index=True)[1]]]
    return split.subset(np.union1d(one_of_each, random.permutation(len(split))[:count]))


def affordable_share(splits: dict[str, Split], seconds: float) -> float:
    """Of the images, those that can be checked and grouped in `seconds`."""
    total = sum(map(len, splits.values()))
    if seconds == math.inf or total <= _FEWEST_SAMPLED:
        return 1.0
    each = seconds_per_image(max(splits.values(), key=len)) + _GROUPING_SECONDS_PER_IMAGE
    return min(1.0, seconds / (total * each))


def sampled(splits: dict[str, Split], share: float, seed: int) -> tuple[dict[str, Split], list[str]]:
    """That share of each split, and a note if it is not all."""
    samples = {
        name: sample_of(split, max(int(share * len(split)), _FEWEST_SAMPLED), seed)
        for name, split in splits.items()
    }
    used, total = (sum(map(len, some.values())) for some in (samples, splits))
    notes = [f"there is time for only {used:,} of {total:,} images, chosen at random; more minutes use more"]
    return samples, notes if used < total else []
