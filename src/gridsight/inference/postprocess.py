"""From a network's outputs for the views of one image to its probabilities or detections."""

from collections.abc import Sequence

import numpy as np

from gridsight.core.arrays import Floats, Indices, Pixels
from gridsight.core.card import Card
from gridsight.core.errors import GridsightError, suggestion
from gridsight.core.geometry import pairwise_iou
from gridsight.inference.engines import Outputs
from gridsight.inference.views import ImageViews
from gridsight.metrics.scores import ImageDetections


def probabilities(viewed: ImageViews, outputs: Sequence[Outputs], card: Card) -> Floats:
    """(classes,) each view's softmax or sigmoids, averaged within its group and then over the groups."""
    logits = np.stack([row for row, _ in outputs])
    if card.multi_label:
        scores = np.exp(-np.logaddexp(0, -logits))
    else:
        scores = np.exp(logits - logits.max(axis=1, keepdims=True))
        scores /= scores.sum(axis=1, keepdims=True)
    weights = np.array([1 / len(group) for group in viewed.groups for _ in group], np.float32)
    return (scores * weights[:, None]).sum(axis=0) / np.float32(len(viewed.groups))


def thresholds(card: Card, threshold: float | None, classes: Sequence[str] | None) -> Floats:
    """(classes,) the lowest score reported for each, which is infinite for one that is not wanted."""
    if threshold is not None and not 0 <= threshold <= 1:
        raise GridsightError(f"threshold {threshold}: scores are fractions from 0 to 1")
    lowest = np.full(
        len(card.classes), (card.thresholds or 0) if threshold is None else threshold, np.float32
    )
    if classes is None:
        return lowest
    known, chosen = card.class_indices(), np.full_like(lowest, np.inf)
    for name in [classes] if isinstance(classes, str) else classes:
        if name not in known:
            advice = suggestion(str(name), known) or f" It has {', '.join(card.names[:20])}"
            raise GridsightError(f"class '{name}': the model has no such class.{advice}")
        chosen[known[name]] = lowest[known[name]]
    return chosen


def objects(viewed: ImageViews, outputs: Sequence[Outputs], card: Card) -> ImageDetections:
    """Detections in the original's pixels, best first. Those of several scales compete in one more NMS."""
    detections = [
        _in_original(pixels, viewed.size, output)
        for (pixels,), output in zip(viewed.groups, outputs, strict=True)
    ]
    if len(detections) == 1:
        return detections[0]
    assert card.detector is not None
    pooled = ImageDetections(*(np.concatenate(column) for column in zip(*detections, strict=True)))
    kept = _nms(pooled, card.detector.nms, card.detector.detections)
    return ImageDetections(pooled.boxes[kept], pooled.labels[kept], pooled.scores[kept])


def _in_original(pixels: Pixels, size: tuple[int, int], outputs: Outputs) -> ImageDetections:
    boxes, scores, labels, _ = outputs
    real = (scores > 0) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    height, width, _ = pixels.shape
    boxes = boxes[real].astype(np.float64) * (size * 2) / ((width, height) * 2)
    return ImageDetections(boxes.astype(np.float32), labels[real], scores[real])


def _nms(found: ImageDetections, overlap: float, most: int) -> Indices:
    """Greedy NMS within each class. The graph's own cannot serve: it runs before the scales are joined."""
    waiting = np.argsort(-found.scores, kind="stable")
    kept: list[int] = []
    while len(waiting) and len(kept) < most:
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        near = pairwise_iou(found.boxes[best, None], found.boxes[waiting])[0] > overlap
        waiting = waiting[~(near & (found.labels[waiting] == found.labels[best]))]
    return np.array(kept, np.int64)
