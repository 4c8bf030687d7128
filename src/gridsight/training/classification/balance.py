"""Rare classes: shown more often, and with the rest of the imbalance taken out of what the network learns."""

import numpy as np

from gridsight.core.arrays import Floats, Indices
from gridsight.data import Split


def balanced_pool(split: Split) -> Indices:
    """The images to draw from, each repeated for its rarest class.

    A square root: repeating a class until it is as common as any would have its few images memorised.
    """
    counts = np.bincount(split.labels)
    repeats = np.ones(len(split), np.int64)
    np.maximum.at(
        repeats, split.owners(), np.sqrt(counts.max() / counts[split.labels]).round().astype(np.int64)
    )
    return np.repeat(np.arange(len(split)), repeats)


def class_shares(labels: Indices, classes: int) -> Floats:
    """(classes,) how often each is drawn, counting one that has no image as if it had one."""
    counts = np.bincount(labels, minlength=classes).clip(1)
    return (counts / counts.sum()).astype(np.float32)
