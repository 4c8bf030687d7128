"""The numbers of a report, beyond the scores themselves."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridsight.core.arrays import Flags, Floats, Indices
from gridsight.core.results import Prediction
from gridsight.data import Split
from gridsight.inference.evaluation import (
    EvaluationOutputs,
    detections_in,
    ground_truths_in,
    in_models_classes,
    scores_by_class,
)
from gridsight.metrics import bootstrap, voc
from gridsight.metrics.curves import Curve, by_class
from gridsight.metrics.multi_label import class_curve
from gridsight.report.outcomes import Outcome, outcomes

_COCO_OVERLAPS = np.linspace(0.5, 0.95, 10)
_AP75 = 5

Resampled = dict[str, bootstrap.Values]


@dataclass(frozen=True)
class Analysis:
    intervals: dict[str, tuple[float, float]]
    curves: list[Curve]
    """One for each of the model's classes."""
    outcomes: list[Outcome]
    confusion: Counter[tuple[int, int]]
    """By what is true and what was said."""


def analyse(outputs: EvaluationOutputs) -> Analysis:
    card, predictions = outputs.card, outputs.predictions
    split = in_models_classes(card, outputs.dataset, outputs.split)
    measure = _detecting if card.task == "detection" else _labelling if card.multi_label else _classifying
    curves, resampled = measure(split, predictions, len(card.classes), bootstrap.draw_weights(len(split)))
    examples = int((~split.ignored).sum())
    intervals = {
        name: bootstrap.interval(value, resampled[name], examples)
        for name, value in outputs.evaluation.metrics.items()
    }
    each = outcomes(list(split), predictions, np.array(card.thresholds, np.float32))
    return Analysis(intervals, curves, each, Counter((one.true, one.said) for one in each))


def _classifying(
    split: Split, predictions: Sequence[Prediction], classes: int, weights: Floats
) -> tuple[list[Curve], Resampled]:
    """A class's curve runs over the images that have it among their best five."""
    ranked, scores = (
        np.stack([one.indices for one in predictions]),
        np.stack([one.scores for one in predictions]),
    )
    right: Flags = ranked == split.labels[:, None]
    images = np.repeat(np.arange(len(split)), ranked.shape[1])
    objects = np.bincount(split.labels, minlength=classes)
    curves = by_class(ranked.ravel(), scores.ravel(), right.ravel(), images, objects)
    return curves, {
        "top1": bootstrap.resampled_accuracy(weights, right[:, 0]),
        "top5": bootstrap.resampled_accuracy(weights, right.max(axis=1)),
        "balanced": bootstrap.resampled_balanced(weights, right[:, 0], split.labels),
    }


def _labelling(
    split: Split, predictions: Sequence[Prediction], classes: int, weights: Floats
) -> tuple[list[Curve], Resampled]:
    scores = scores_by_class(predictions)
    curves = list(map(class_curve, scores.T, split.presence(split.labels, classes).T))
    return curves, {
        "map": bootstrap.resampled_ap(weights, curves, _owners(split, classes)),
        "auc": bootstrap.resampled_auc(weights, curves),
    }


def _detecting(
    split: Split, predictions: Sequence[Prediction], classes: int, weights: Floats
) -> tuple[list[Curve], Resampled]:
    """VOC's matching gives the spread for COCO's metrics too, since COCO's scorer cannot weigh images."""
    truths = ground_truths_in(split)
    detections, owners = detections_in(predictions), _owners(split, classes)
    loosest = voc.curves(truths, detections, classes, _COCO_OVERLAPS[0])
    tighter = (voc.curves(truths, detections, classes, overlap) for overlap in _COCO_OVERLAPS[1:])
    at = [bootstrap.resampled_ap(weights, curves, owners) for curves in itertools.chain([loosest], tighter)]
    resampled = {"ap": np.mean(at, axis=0), "ap75": at[_AP75]} | dict.fromkeys(
        ("ap50", "voc07", "voc"), at[0]
    )
    return loosest, resampled


def _owners(split: Split, classes: int) -> list[Indices]:
    counted = split.keeping(~split.ignored)
    ends = np.bincount(counted.labels, minlength=classes).cumsum()
    return np.split(counted.owners()[np.argsort(counted.labels)], ends[:-1])
