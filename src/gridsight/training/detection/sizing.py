"""How large a detector sees images, from the sizes of the objects."""

import numpy as np

from gridsight.core.resizing import WholeImage
from gridsight.data import Split

_SMALL_PERCENTILE = 15
_SMALL_OBJECT_PIXELS = 24
"""The side that an object at that percentile of size is scaled to: three cells at stride 8."""
_SHORT_SIDES = (224, 1024)
_LONGEST_ASPECT = 3
_MOST_ENLARGEMENT = 2


def choose_resize(split: Split, short_side: int | None) -> WholeImage:
    """The smallest input in which small objects are still seen, unless `short_side` is given."""
    if short_side is None:
        short_sides = split.sizes.min(axis=1)
        sides = (split.box_sides() / short_sides[split.owners()])[~split.ignored]
        # Each class weighs the same, as it does in the score.
        labels = split.labels[~split.ignored]
        small = np.percentile(
            sides, _SMALL_PERCENTILE, weights=1 / np.bincount(labels)[labels], method="inverted_cdf"
        )
        wanted = min(_SMALL_OBJECT_PIXELS / small, _MOST_ENLARGEMENT * np.median(short_sides))
        short_side = 32 * round(float(np.clip(wanted, *_SHORT_SIDES)) / 32)
    return WholeImage(short_side, min(_LONGEST_ASPECT * short_side, 8192))
