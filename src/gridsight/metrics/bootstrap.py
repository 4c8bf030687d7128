"""How far a metric would move with another sample of as many images.

A resample is a weight for each image: how often it was drawn. So predictions are matched to labels only once.
Each `resampled_` function takes (R, N) weights, and gives the metric in each of the R resamples.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gridsight.core.arrays import Flags, Floats, Indices
from gridsight.metrics.calibration import calibration_gaps
from gridsight.metrics.curves import Curve

Values = NDArray[np.float64]

_RESAMPLES = 400
_TAIL = 0.025
_CELLS_AT_ONCE = 4_000_000


def draw_weights(images: int) -> Floats:
    """(1 + resamples, images). The first row is the sample itself."""
    random = np.random.default_rng(0)
    drawn = (np.bincount(random.integers(images, size=images), minlength=images) for _ in range(_RESAMPLES))
    return np.array([np.ones(images), *drawn], np.float32)


def interval(value: float, resampled: Values, examples: int) -> tuple[float, float]:
    """A 95% interval around `value`, from a metric that moves as it does, under `draw_weights`."""
    low, high = value + np.nanquantile(resampled[1:], (_TAIL, 1 - _TAIL)) - resampled[0]
    # With no mistake to resample, the bootstrap would claim certainty. This is the exact binomial bound.
    perfect = _TAIL ** (1 / examples)
    return float(np.clip(min(low, perfect, value), 0, 1)), float(np.clip(max(high, 1 - perfect, value), 0, 1))


def resampled_accuracy(weights: Floats, right: Flags) -> Values:
    return (weights @ right / len(right)).astype(np.float64)


def resampled_balanced(weights: Floats, right: Flags, truth: Indices) -> Values:
    order = np.argsort(truth)
    starts = np.unique(truth[order], return_index=True)[1]
    hits, counts = (np.add.reduceat(one[:, order], starts, axis=1) for one in (weights * right, weights))
    return _mean_over_classes(hits.T, counts.T)


def resampled_calibration_error(weights: Floats, confidences: Floats, right: Flags) -> Values:
    return np.abs(weights @ calibration_gaps(confidences, right).astype(np.float32)).sum(axis=1) / len(right)


def resampled_ap(weights: Floats, curves: Sequence[Curve], owners: Sequence[Indices]) -> Values:
    """`owners` gives, for each class, the image of each of its objects."""
    areas = []
    for curve in curves:
        places = np.flatnonzero(curve.hits)
        taken = _running_totals(weights, curve.images, places)
        found = weights[:, curve.images[places]]
        precision = found.cumsum(axis=1) / np.maximum(taken, 1)
        areas.append((found * np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]).sum(axis=1))
    return _mean_over_classes(areas, [weights[:, images].sum(axis=1) for images in owners])


def resampled_auc(weights: Floats, curves: Sequence[Curve]) -> Values:
    """Each curve has a point for every image that is labelled for its class."""
    in_order, pairs = [], []
    for curve in curves:
        places = np.flatnonzero(curve.hits)
        found = weights[:, curve.images[places]]
        negatives = weights @ np.bincount(curve.images[~curve.hits], minlength=weights.shape[1]).astype(
            np.float32
        )
        negatives_above = _running_totals(weights, curve.images, places) - found.cumsum(axis=1)
        in_order.append((found * (negatives[:, None] - negatives_above)).sum(axis=1))
        pairs.append(found.sum(axis=1) * negatives)
    return _mean_over_classes(in_order, pairs)


def _running_totals(weights: Floats, images: Indices, places: Indices) -> Floats:
    """(R, places) the weight of `images` up to and including each place."""
    if not len(places):
        return weights[:, :0]
    images, starts = images[: places[-1] + 1], np.append(0, places[:-1] + 1)
    parts = np.array_split(weights, min(len(weights), 1 + len(weights) * len(images) // _CELLS_AT_ONCE))
    return np.concatenate([np.add.reduceat(part[:, images], starts, axis=1) for part in parts]).cumsum(axis=1)


def _mean_over_classes(sums: Sequence[Floats] | Floats, counts: Sequence[Floats] | Floats) -> Values:
    """Both are (classes, R). A class that a resample lacks is left out of that resample's mean."""
    counts = np.asarray(counts)
    with np.errstate(invalid="ignore"):
        return (np.asarray(sums, np.float64) / np.maximum(counts, 1)).sum(axis=0) / (counts > 0).sum(axis=0)
