"""Pascal VOC's matching of detections to objects, and its two forms of average precision."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gridsight.core.arrays import Flags, Floats, Indices
from gridsight.core.geometry import pairwise_iou
from gridsight.metrics.scores import Found, Truth

_LAST_PIXEL = np.array([0, 0, 1, 1], dtype=np.float32)
"""To VOC a box includes its last pixel, and so is one wider and taller."""


@dataclass(frozen=True)
class Curve:
    """One class's precision-recall curve: a point per detection, in descending order of score."""

    scores: Floats
    hits: Flags
    images: Indices
    """Which image each detection is in."""
    objects: int

    @property
    def precision(self) -> NDArray[np.float64]:
        return self.hits.cumsum() / np.arange(1, len(self.hits) + 1)

    def eleven_point_ap(self) -> float:
        """VOC 2007: the mean of the best precision at a recall of at least 0, 0.1, ... 1."""
        # In whole numbers, so that a recall of exactly 3/10 reaches the 0.3 step.
        reached = np.searchsorted(10 * self.hits.cumsum(), self.objects * np.arange(11))
        return float(np.append(self._envelope(), 0)[reached].mean())

    def all_point_ap(self) -> float:
        """VOC 2010 and later: the area under the curve's non-increasing envelope."""
        return float(self._envelope()[self.hits].sum() / self.objects)

    def best_threshold(self) -> float | None:
        """The score cut that maximises F1, halfway to the first detection it drops; None with no hits."""
        if not self.hits.any():
            return None
        f1 = 2 * self.hits.cumsum() / (np.arange(1, len(self.hits) + 1) + self.objects)
        last = f1.argmax()
        return float(np.append(self.scores, 0)[last : last + 2].mean())

    def above(self, threshold: float) -> tuple[float, float]:
        """The recall and the precision of the detections that score at least `threshold`."""
        hits = self.hits[self.scores >= threshold]
        return float(hits.sum() / self.objects), float(hits.mean()) if len(hits) else 1.0

    def _envelope(self) -> NDArray[np.float64]:
        return np.maximum.accumulate(self.precision[::-1])[::-1]


def curves(
    truths: Sequence[Truth], founds: Sequence[Found], classes: int, overlap: float = 0.5
) -> list[Curve]:
    """A curve per class, from each image's truth and detections. A match needs an IoU above `overlap`."""
    verdicts = [_match(truth, found, overlap) for truth, found in zip(truths, founds, strict=True)]
    hits, counted = (np.concatenate(column) for column in zip(*verdicts, strict=True))
    scores = np.concatenate([found.scores for found in founds])[counted]
    labels = np.concatenate([found.labels for found in founds])[counted]
    images = np.repeat(np.arange(len(founds)), [len(found.scores) for found in founds])[counted]
    hits = hits[counted]
    objects = np.bincount(
        np.concatenate([truth.labels[~truth.ignored] for truth in truths]), minlength=classes
    )
    return by_class(labels, scores, hits, images, objects)


def by_class(labels: Indices, scores: Floats, hits: Flags, images: Indices, objects: Indices) -> list[Curve]:
    """Sort (N,) answers into a curve per class. `objects` is (classes,) how many there are to find."""
    order = np.lexsort((-scores, labels))
    groups = np.split(order, np.bincount(labels, minlength=len(objects)).cumsum()[:-1])
    return [
        Curve(scores[rows], hits[rows], images[rows], count)
        for rows, count in zip(groups, objects.tolist(), strict=True)
    ]


def _match(truth: Truth, found: Found, overlap: float) -> tuple[Flags, Flags]:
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
