"""Each thing that a model said or should have said, beside the label that it is judged by."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gridsight.core.arrays import Floats, Indices
from gridsight.core.card import Card
from gridsight.core.geometry import areas, intersections, pairwise_iou
from gridsight.core.results import Detections, Prediction
from gridsight.data import Sample

NOTHING = -1
"""In place of a class: a miss has nothing said, and a false alarm nothing true."""
_OVERLAP = 0.5


class Outcome(NamedTuple):
    image: int
    true: int
    said: int
    score: float
    """Of what was said or, in a miss, the best that the true class got."""
    true_box: Floats | None = None
    said_box: Floats | None = None


def outcomes(
    samples: Sequence[Sample], predictions: Sequence[Prediction], thresholds: Floats
) -> list[Outcome]:
    """As `predict` answers by default. The samples' labels are the model's classes."""
    found: list[Outcome] = []
    for image, (sample, prediction) in enumerate(zip(samples, predictions, strict=True)):
        if isinstance(prediction, Detections):
            found += _of_boxes(image, sample, prediction, thresholds)
        elif prediction.multi_label:
            found += _of_labels(image, sample.labels, prediction, thresholds)
        else:
            found.append(
                Outcome(image, int(sample.labels[0]), int(prediction.indices[0]), float(prediction.scores[0]))
            )
    return found


def _of_labels(image: int, labels: Indices, prediction: Prediction, thresholds: Floats) -> Iterator[Outcome]:
    true, said = np.isin(prediction.indices, labels), prediction.scores >= thresholds[prediction.indices]
    for row in np.flatnonzero(true | said):
        label, score = int(prediction.indices[row]), float(prediction.scores[row])
        yield Outcome(image, label if true[row] else NOTHING, label if said[row] else NOTHING, score)


def _of_boxes(image: int, sample: Sample, prediction: Detections, thresholds: Floats) -> Iterator[Outcome]:
    """Detections take objects of their own class first, best score first, and then any that are left."""
    overlaps = pairwise_iou(prediction.boxes, sample.boxes)
    # As COCO has it, a box is in a crowd if half of it is.
    inside = intersections(prediction.boxes, sample.boxes) / areas(prediction.boxes)[:, None]
    overlaps = np.where(sample.ignored, inside, overlaps)
    same_class = prediction.indices[:, None] == sample.labels
    free = np.ones(len(sample.labels), bool)
    waiting = np.flatnonzero(prediction.scores >= thresholds[prediction.indices]).tolist()
    for eligible in (overlaps * same_class, overlaps * ~sample.ignored):
        unmatched = []
        for row in waiting:
            if (eligible[row] * free).max(initial=0) < _OVERLAP:
                unmatched.append(row)
            elif not sample.ignored[at := (eligible[row] * free).argmax()]:
                free[at] = False
                true, said, score = (
                    int(sample.labels[at]),
                    int(prediction.indices[row]),
                    float(prediction.scores[row]),
                )
                yield Outcome(image, true, said, score, sample.boxes[at], prediction.boxes[row])
        waiting = unmatched
    for row in waiting:
        yield Outcome(
            image,
            NOTHING,
            int(prediction.indices[row]),
            float(prediction.scores[row]),
            None,
            prediction.boxes[row],
        )
    for at in np.flatnonzero(free & ~sample.ignored):
        best = prediction.scores[same_class[:, at] & (overlaps[:, at] >= _OVERLAP)].max(initial=0)
        yield Outcome(image, int(sample.labels[at]), NOTHING, float(best), sample.boxes[at])


def class_names(card: Card) -> dict[int, str]:
    return dict(enumerate(card.names)) | {NOTHING: "(background)" if card.task == "detection" else "(none)"}
