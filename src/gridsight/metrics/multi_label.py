"""Scores for images that may have any number of classes, each of which is judged by itself."""

import numpy as np

from gridsight.core.arrays import Flags, Floats
from gridsight.metrics.curves import Curve
from gridsight.metrics.scores import Scores
from gridsight.metrics.thresholds import fit_thresholds


def score_multi_label(
    scores: Floats, present: Flags, labelled: Flags | None = None, background: Floats | None = None
) -> Scores:
    """Score (N, classes) probabilities. The overall figures are means over the classes that have one.

    A class is scored only on the images that are `labelled` for it. `background` counts in the thresholds.
    """
    curves = class_curves(scores, present, np.ones_like(present) if labelled is None else labelled)
    per_class = [
        {**_one_class(curve), "best_threshold": threshold}
        for curve, threshold in zip(curves, fit_thresholds(curves, background), strict=True)
    ]
    known = {
        name: [value for one in per_class if (value := one[name]) is not None] for name in ("map", "auc")
    }
    return Scores({name: float(np.mean(values)) for name, values in known.items() if values}, per_class)


def class_curves(scores: Floats, present: Flags, labelled: Flags) -> list[Curve]:
    """A curve for each column of three (N, classes) arrays."""
    curves = []
    for label, order in enumerate(np.argsort(-scores.T, kind="stable")):
        images = order[labelled[order, label]]
        hits = present[images, label]
        curves.append(Curve(scores[images, label], hits, images, int(hits.sum())))
    return curves


def _one_class(curve: Curve) -> dict[str, float | None]:
    if not (positives := curve.objects):
        return {"images": 0, "map": None, "auc": None}
    # Equal scores are one point of the curve, or the order of the files would matter.
    taken = np.append(np.flatnonzero(np.diff(curve.scores)) + 1, len(curve.scores))
    hits = curve.hits.cumsum()[taken - 1]
    pairs = positives * (len(curve.scores) - positives)
    return {
        "images": positives,
        "map": float((np.diff(hits, prepend=0) * hits / taken).sum() / positives),
        "auc": float(np.trapezoid(np.append(0, hits), np.append(0, taken - hits)) / pairs) if pairs else None,
    }
