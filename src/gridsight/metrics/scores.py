"""What goes into the detection metrics, and what comes out of every metric."""

from typing import NamedTuple

from gridsight.core.arrays import Flags, Floats, Indices

TITLES = {
    "top1": "top-1",
    "top5": "top-5",
    "balanced": "balanced",
    "calibration_error": "calibration error",
    "map": "AP",
    "auc": "AUC",
    "ap": "COCO AP",
    "ap50": "AP50",
    "ap75": "AP75",
    "voc07": "VOC07",
    "voc": "VOC",
    "false_alarms": "false alarms",
}
LOWER_IS_BETTER = ("calibration_error", "false_alarms")

NO_CLASS = -1
"""In place of a class: a miss has none predicted, and a false alarm has no label."""


class GroundTruth(NamedTuple):
    """The labelled objects of one image."""

    boxes: Floats
    """(N, 4) corners in pixels."""
    labels: Indices
    ignored: Flags
    """Crowd and `difficult` boxes: finding one is no hit, and no false alarm."""


class ImageDetections(NamedTuple):
    """The detections in one image."""

    boxes: Floats
    labels: Indices
    scores: Floats


class Scores(NamedTuple):
    """Fractions from 0 to 1, by metric name."""

    overall: dict[str, float]
    per_class: list[dict[str, float | None]]
    """One entry per class, with its number of examples; a metric is None where there are none."""
