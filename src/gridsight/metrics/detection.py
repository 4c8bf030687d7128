"""A detector's scores under both protocols."""

from collections.abc import Sequence

import numpy as np

from gridsight.core.arrays import Floats
from gridsight.metrics import coco, voc
from gridsight.metrics.scores import GroundTruth, ImageDetections, Scores
from gridsight.metrics.thresholds import fit_thresholds


def score_detection(
    truths: Sequence[GroundTruth],
    detections: Sequence[ImageDetections],
    classes: int,
    background: Floats | None = None,
) -> Scores:
    """Score each image's detections. Means are over the classes that have objects; at least one must.

    `background` counts in the thresholds.
    """
    curves = voc.curves(truths, detections, classes)
    thresholds = fit_thresholds(curves, background)
    by_metric = {
        name: values.tolist() for name, values in coco.average_precisions(truths, detections, classes).items()
    }
    by_metric["voc07"] = [curve.eleven_point_ap() if curve.objects else None for curve in curves]
    by_metric["voc"] = [curve.all_point_ap() if curve.objects else None for curve in curves]
    present = [label for label, curve in enumerate(curves) if curve.objects]
    overall = {name: float(np.mean([values[at] for at in present])) for name, values in by_metric.items()}
    per_class = [
        {
            "boxes": curve.objects,
            **{name: values[label] if curve.objects else None for name, values in by_metric.items()},
            "best_threshold": thresholds[label],
        }
        for label, curve in enumerate(curves)
    ]
    return Scores(overall, per_class)
