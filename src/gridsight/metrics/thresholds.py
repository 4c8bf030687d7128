"""Each class's score threshold, and the false alarms that thresholds let through.

`background` is (images, classes): each class's best score in each background image, or 0.
"""

from collections.abc import Sequence

import numpy as np

from gridsight.core.arrays import Flags, Floats
from gridsight.metrics.curves import Curve

_PRIOR_IMAGES = 20
"""A class found in this many images gets a threshold halfway between its own and the common one."""
_FALSE_ALARMS = 0.01
_F1_KEPT = 0.95
"""Of the best, however many false alarms that leaves: some background images do hold an object."""
_TAIL_IMAGES, _TAIL_SHARE = 5, 0.05


def fit_thresholds(curves: Sequence[Curve], background: Floats | None = None) -> list[float | None]:
    """Each class's best threshold by F1, shrunk towards the best common one; None if it has no hits."""
    if background is None:
        background = np.zeros((0, len(curves)), np.float32)
    curves = [
        _joined([curve], scores[scores > 0]) for curve, scores in zip(curves, background.T, strict=True)
    ]
    pooled = _joined([curve for curve in curves if curve.objects], background[:0, 0])
    if (common := pooled.best_threshold()) is None:
        return [None] * len(curves)
    f1 = pooled.f1
    highest = float(pooled.scores[(f1 >= _F1_KEPT * f1.max()).argmax()])
    floor = min(_rarely_exceeded(background.max(axis=1)), highest)

    def shrunk(curve: Curve) -> float | None:
        if (own := curve.best_threshold()) is None:
            return None
        # Objects in one image tend to be found or missed together, so the evidence is counted in images.
        images = len(np.unique(curve.images[curve.hits]))
        return max(floor, (images * own + _PRIOR_IMAGES * common) / (images + _PRIOR_IMAGES))

    return list(map(shrunk, curves))


def false_alarms(background: Floats, thresholds: Sequence[float]) -> Flags:
    """(images,) those in which anything would be reported."""
    return np.any((background > 0) & (background >= np.array(thresholds, np.float32)), axis=1)


def _rarely_exceeded(scores: Floats) -> float:
    """The score that one background image in a hundred reaches, by an exponential fitted to the highest.

    The highest score itself would not do: one new image in N + 1 exceeds the highest of N.
    """
    count = min(max(_TAIL_IMAGES, int(_TAIL_SHARE * len(scores))), len(scores) - 1)
    if count < 1:
        return float(scores.max(initial=0))
    start, *tail = np.sort(scores)[-count - 1 :].tolist()
    return float(start + (np.mean(tail) - start) * np.log(count / len(scores) / _FALSE_ALARMS))


def _joined(curves: Sequence[Curve], false_scores: Floats) -> Curve:
    """One curve of all their detections, and of more that are wrong."""
    scores = np.concatenate([*(curve.scores for curve in curves), false_scores])
    hits = np.concatenate([*(curve.hits for curve in curves), np.zeros(len(false_scores), bool)])
    images = np.concatenate([*(curve.images for curve in curves), np.full(len(false_scores), -1)])
    order = np.argsort(-scores, kind="stable")
    return Curve(scores[order], hits[order], images[order], sum(curve.objects for curve in curves))
