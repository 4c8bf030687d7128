"""How large a detector sees images, from the sizes of the objects."""

import numpy as np

from gridsight.core.resize import WholeImage
from gridsight.data import Split
from gridsight.training.recipes.settings import DetectorRecipe

_SMALL_AND_LARGE_PERCENTILES = (15, 85)
_SMALL_OBJECT_PIXELS = 24
"""Three cells at stride 8: enough to be found."""
_LARGE_OBJECT_PIXELS = 80
"""Where all objects are small, a crop has room for this much detail, which tells similar classes apart."""
_SHORT_SIDES = (224, 1024)
_MOST_ENLARGEMENT = 2


def choose_resize(split: Split, recipe: DetectorRecipe) -> WholeImage:
    """The smallest input that shows the objects well enough, unless the recipe sets a size."""
    if (short_side := recipe.size) is None:
        short_sides = split.sizes.min(axis=1)
        sides = (split.box_sides() / short_sides[split.owners()])[~split.ignored]
        # Each class weighs the same, as it does in the score.
        labels = split.labels[~split.ignored]
        weights = 1 / np.bincount(labels)[labels]
        small, large = np.percentile(
            sides, _SMALL_AND_LARGE_PERCENTILES, weights=weights, method="inverted_cdf"
        )
        native = np.median(short_sides)
        wanted = max(
            min(_SMALL_OBJECT_PIXELS / small, _MOST_ENLARGEMENT * native),
            min(_LARGE_OBJECT_PIXELS / large, native),
        )
        short_side = 32 * round(float(np.clip(wanted, *_SHORT_SIDES)) / 32)
    long_side = min(round(recipe.longest_aspect * short_side), 8192)
    # Only a pyramid has maps that must line up.
    return WholeImage(short_side, long_side, multiple=32 if recipe.detector.neck == "pyramid" else 1)
