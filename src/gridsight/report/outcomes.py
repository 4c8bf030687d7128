"""Each prediction and each miss, beside the label that it is judged by."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gridsight.core.arrays import Floats, Indices
from gridsight.core.card import Card
from gridsight.core.geometry import areas, intersections, pairwise_iou
from gridsight.core.results import Detections, Prediction
from gridsight.data import Sample
from gridsight.metrics.scores import NO_CLASS

_OVERLAP = 0.5


class Outcome(NamedTuple):
    image: int
    label: int
    predicted: int
    score: float
    """Of what was predicted or, in a miss, the best that the label's class got."""
    label_box: Floats | None = None
    predicted_box: Floats | None = None


def outcomes(
    samples: Sequence[Sample], predictions: Sequence[Prediction], thresholds: Floats
) -> list[Outcome]:
    """At the thresholds that `predict` uses by default. The samples' labels are the model's classes."""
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
    true, predicted = np.isin(prediction.indices, labels), prediction.scores >= thresholds[prediction.indices]
    for row in np.flatnonzero(true | predicted):
        label, score = int(prediction.indices[row]), float(prediction.scores[row])
        yield Outcome(image, label if true[row] else NO_CLASS, label if predicted[row] else NO_CLASS, score)


def _of_boxes(image: int, sample: Sample, prediction: Detections, thresholds: Floats) -> Iterator[Outcome]:
    """Detections take objects of their own class first, best score first, and then any that are left."""

    def detection(row: int, label: int, label_box: Floats | None) -> Outcome:
        predicted, score = int(prediction.indices[row]), float(prediction.scores[row])
        return Outcome(image, label, predicted, score, label_box, prediction.boxes[row])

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
                yield detection(row, int(sample.labels[at]), sample.boxes[at])
        waiting = unmatched
    for row in waiting:
        yield detection(row, NO_CLASS, None)
    for at in np.flatnonzero(free & ~sample.ignored):
        best = prediction.scores[same_class[:, at] & (overlaps[:, at] >= _OVERLAP)].max(initial=0)
        yield Outcome(image, int(sample.labels[at]), NO_CLASS, float(best), sample.boxes[at])


def class_names(card: Card) -> dict[int, str]:
    return dict(enumerate(card.names)) | {NO_CLASS: "(background)" if card.task == "detection" else "(none)"}
