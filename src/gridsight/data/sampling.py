"""Part of a split, for when a time budget cannot afford all of it."""

import numpy as np

from gridsight.data.dataset import Split


def sample_of(split: Split, count: int, seed: int) -> Split:
    """About `count` images in their order, chosen at random but with every class of `split` among them."""
    if count >= len(split):
        return split
    random = np.random.default_rng(seed)
    rows = random.permutation(np.flatnonzero(~split.ignored))
    one_of_each = split.owners()[rows[np.unique(split.labels[rows], return_index=True)[1]]]
    return split.subset(np.union1d(one_of_each, random.permutation(len(split))[:count]))
