"""Which backbone a detector gets, and at which input size, from the budget and the sizes of the objects."""

import numpy as np

from gridsight.artifacts.bare_weights import DETR
from gridsight.core.resize import WholeImage
from gridsight.data import Split
from gridsight.training.recipes.detector import DetectorRecipe
from gridsight.training.recipes.schema import Context

_LIGHT = "rfcn_timm/mobilenetv3_large_100"
_RESNET50 = "rfcn_resnet50"
_MINUTES_FOR_RESNET50 = 8
"""On a CPU with bf16. Steps in float32 take about twice as long."""

_SMALL_AND_LARGE_PERCENTILES = (15, 85)
_SMALL_OBJECT_PIXELS = 24
"""Three cells at stride 8: enough to be found."""
_LARGE_OBJECT_PIXELS = 80
"""Where all objects are small, a crop has room for this much detail, which tells similar classes apart."""
_SHORT_SIDES = (224, 1024)
_SHORTEST_SIDE_FOR_TRANSFORMERS = 352
_MOST_ENLARGEMENT = 2


def choose_model(context: Context, model: str | None, weights: str | None) -> tuple[str | None, str | None]:
    """The user's `--model` and `--weights`, filled in where they left the choice open."""
    if context.overrides.base != "fast" or weights not in (None, "none"):
        return model, weights
    if model is None and context.prefer == "speed":
        return _LIGHT, weights
    if weights:
        return model, weights
    if model is None and _affords_resnet50(context):
        model = _RESNET50
    return model, DETR if model == _RESNET50 else None


def choose_resize(split: Split, recipe: DetectorRecipe) -> WholeImage:
    """The smallest input that shows the objects well enough, unless the recipe sets a size."""
    neck = recipe.detector.neck
    floor = _SHORTEST_SIDE_FOR_TRANSFORMERS if neck == "transformer" else 0
    short_side = recipe.size or max(_short_side_for(split), floor)
    long_side = min(round(recipe.longest_aspect * short_side), 8192)
    # Only a pyramid has maps that must line up.
    return WholeImage(short_side, long_side, multiple=1 if neck == "dilated" else 32)


def _affords_resnet50(context: Context) -> bool:
    needed = _MINUTES_FOR_RESNET50 * (1 if context.hardware.bf16 else 2)
    return context.hardware.device.type == "cuda" or (context.minutes or 0) >= needed


def _short_side_for(split: Split) -> int:
    short_sides = split.sizes.min(axis=1)
    sides = (split.box_sides() / short_sides[split.owners()])[~split.ignored]
    # Each class weighs the same, as it does in the score.
    labels = split.labels[~split.ignored]
    weights = 1 / np.bincount(labels)[labels]
    small, large = np.percentile(sides, _SMALL_AND_LARGE_PERCENTILES, weights=weights, method="inverted_cdf")
    native = np.median(short_sides)
    wanted = max(
        min(_SMALL_OBJECT_PIXELS / small, _MOST_ENLARGEMENT * native),
        min(_LARGE_OBJECT_PIXELS / large, native),
    )
    return 32 * round(float(np.clip(wanted, *_SHORT_SIDES)) / 32)
