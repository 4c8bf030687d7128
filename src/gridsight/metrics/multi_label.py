"""Scores for images that may have any number of classes, each of which is judged by itself."""

import numpy as np

from gridsight.core.arrays import Flags, Floats
from gridsight.metrics.curves import Curve
from gridsight.metrics.scores import Scores


def score_multi_label(scores: Floats, present: Flags) -> Scores:
    """Score (N, classes) probabilities. The overall figures are means over the classes that have one."""
    per_class = [_one_class(*columns) for columns in zip(scores.T, present.T, strict=True)]
    known = {
        name: [value for one in per_class if (value := one[name]) is not None] for name in ("map", "auc")
    }
    return Scores({name: float(np.mean(values)) for name, values in known.items() if values}, per_class)


def class_curve(scores: Floats, present: Flags) -> Curve:
    """From one class's (N,) scores, and which of the N images have it."""
    order = np.argsort(-scores, kind="stable")
    return Curve(scores[order], present[order], order, int(present.sum()))


def _one_class(scores: Floats, present: Flags) -> dict[str, float | None]:
    curve = class_curve(scores, present)
    positives = curve.objects
    # Equal scores are one point of the curve, or the order of the files would matter.
    taken = np.append(np.flatnonzero(np.diff(curve.scores)) + 1, len(scores))
    hits = curve.hits.cumsum()[taken - 1]
    pairs = positives * (len(scores) - positives)
    return {
        "images": positives,
        "map": float((np.diff(hits, prepend=0) * hits / taken).sum() / positives) if positives else None,
        "auc": float(np.trapezoid(np.append(0, hits), np.append(0, taken - hits)) / pairs) if pairs else None,
        "best_threshold": curve.best_threshold(),
    }
