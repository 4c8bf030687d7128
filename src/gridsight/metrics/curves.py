"""Precision-recall curves, with their average precision and their best threshold."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gridsight.core.arrays import Flags, Floats, Indices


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

    @property
    def f1(self) -> NDArray[np.float64]:
        return 2 * self.hits.cumsum() / (np.arange(1, len(self.hits) + 1) + self.objects)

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
        last = self.f1.argmax()
        return float(np.append(self.scores, 0)[last : last + 2].mean())

    def above(self, threshold: float) -> tuple[float, float]:
        """The recall and the precision of the detections that score at least `threshold`."""
        hits = self.hits[self.scores >= threshold]
        return float(hits.sum() / self.objects), float(hits.mean()) if len(hits) else 1.0

    def _envelope(self) -> NDArray[np.float64]:
        return np.maximum.accumulate(self.precision[::-1])[::-1]


def by_class(labels: Indices, scores: Floats, hits: Flags, images: Indices, objects: Indices) -> list[Curve]:
    """Sort (N,) predictions into a curve per class. `objects` is (classes,) how many there are to find."""
    order = np.lexsort((-scores, labels))
    groups = np.split(order, np.bincount(labels, minlength=len(objects)).cumsum()[:-1])
    return [
        Curve(scores[rows], hits[rows], images[rows], count)
        for rows, count in zip(groups, objects.tolist(), strict=True)
    ]
