"""Pascal VOC's matching of detections to objects."""

from collections.abc import Sequence

import numpy as np

from gridsight.core.arrays import Flags
from gridsight.core.geometry import pairwise_iou
from gridsight.metrics.curves import Curve, by_class
from gridsight.metrics.scores import GroundTruth, ImageDetections

_LAST_PIXEL = np.array([0, 0, 1, 1], dtype=np.float32)
"""To VOC a box includes its last pixel, and so is one wider and taller."""


def curves(
    truths: Sequence[GroundTruth], detections: Sequence[ImageDetections], classes: int, overlap: float = 0.5
) -> list[Curve]:
    """A curve per class, from each image's truth and detections. A match needs an IoU above `overlap`."""
    verdicts = [_match(truth, found, overlap) for truth, found in zip(truths, detections, strict=True)]
    hits, counted = (np.concatenate(column) for column in zip(*verdicts, strict=True))
    scores = np.concatenate([found.scores for found in detections])[counted]
    labels = np.concatenate([found.labels for found in detections])[counted]
    images = np.repeat(np.arange(len(detections)), [len(found.scores) for found in detections])[counted]
    hits = hits[counted]
    objects = np.bincount(
        np.concatenate([truth.labels[~truth.ignored] for truth in truths]), minlength=classes
    )
    return by_class(labels, scores, hits, images, objects)


def _match(truth: GroundTruth, found: ImageDetections, overlap: float) -> tuple[Flags, Flags]:
    """For each detection: whether it is a hit, and whether it counts at all."""
    hits = np.zeros(len(found.scores), dtype=bool)
    if not len(truth.labels):
        return hits, ~hits
    ious = pairwise_iou(found.boxes + _LAST_PIXEL, truth.boxes + _LAST_PIXEL) * (
        found.labels[:, None] == truth.labels
    )
    # A detection takes its closest object even when that is ignored or claimed: there is no second choice.
    closest, close_enough = ious.argmax(axis=1), ious.max(axis=1) > overlap
    claimants = np.flatnonzero(close_enough)
    claimants = claimants[np.argsort(-found.scores[claimants], kind="stable")]
    hits[claimants[np.unique(closest[claimants], return_index=True)[1]]] = True
    return hits, ~(close_enough & truth.ignored[closest])
