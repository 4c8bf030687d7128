"""The numbers of a report, beyond the scores themselves."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gridsight.core.arrays import Flags, Floats, Indices
from gridsight.core.card import Card
from gridsight.data import Split
from gridsight.inference.evaluation import Comparison, EvaluationOutputs, probabilities_in
from gridsight.metrics import bootstrap, voc
from gridsight.metrics.curves import Curve, by_class
from gridsight.metrics.multi_label import class_curves
from gridsight.metrics.thresholds import false_alarms
from gridsight.report.label_errors import LabelError, ranked_label_errors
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
    """By label and prediction."""
    label_errors: list[LabelError]


def analyse(outputs: EvaluationOutputs, probed: Sequence[LabelError] = ()) -> Analysis:
    """`probed` are the judgements of images that the model has learned from."""
    card, dataset, split, predictions, evaluation = outputs
    comparison = Comparison.of(card, dataset, split, predictions)
    scored = comparison.without_background()
    resample = _detection if card.task == "detection" else _multi_label if card.multi_label else _single_label
    curves, resampled = resample(scored, len(card.classes), bootstrap.draw_weights(len(scored.split)))
    examples = int((~split.ignored).sum())
    intervals = {
        name: _false_alarms_interval(card, comparison, value)
        if name == "false_alarms"
        else bootstrap.interval(value, resampled[name], examples)
        for name, value in evaluation.metrics.items()
    }
    each = outcomes(list(comparison.split), comparison.predictions, np.array(card.thresholds, np.float32))
    confusion = Counter((one.label, one.predicted) for one in each)
    label_errors = ranked_label_errors(card, evaluation.split, comparison, each, probed)
    return Analysis(intervals, curves, each, confusion, label_errors)


def _single_label(scored: Comparison, classes: int, weights: Floats) -> tuple[list[Curve], Resampled]:
    """A class's curve runs over the images that have it among their best five."""
    labels = scored.split.labels
    ranked = np.stack([one.indices for one in scored.predictions])
    scores = np.stack([one.scores for one in scored.predictions])
    right: Flags = ranked == labels[:, None]
    images = np.repeat(np.arange(len(labels)), ranked.shape[1])
    objects = np.bincount(labels, minlength=classes)
    curves = by_class(ranked.ravel(), scores.ravel(), right.ravel(), images, objects)
    return curves, {
        "top1": bootstrap.resampled_accuracy(weights, right[:, 0]),
        "top5": bootstrap.resampled_accuracy(weights, right.max(axis=1)),
        "balanced": bootstrap.resampled_balanced(weights, right[:, 0], labels),
        "calibration_error": bootstrap.resampled_calibration_error(weights, scores[:, 0], right[:, 0]),
    }


def _multi_label(scored: Comparison, classes: int, weights: Floats) -> tuple[list[Curve], Resampled]:
    curves = class_curves(probabilities_in(scored.predictions), scored.presence(), scored.labelled)
    return curves, {
        "map": bootstrap.resampled_ap(weights, curves, _owners(scored.split, classes)),
        "auc": bootstrap.resampled_auc(weights, curves),
    }


def _detection(scored: Comparison, classes: int, weights: Floats) -> tuple[list[Curve], Resampled]:
    """VOC's matching gives the spread for COCO's metrics too, since COCO's scorer cannot weigh images."""
    truths, detections, owners = scored.ground_truths(), scored.detections(), _owners(scored.split, classes)
    loosest = voc.curves(truths, detections, classes, _COCO_OVERLAPS[0])
    tighter = (voc.curves(truths, detections, classes, overlap) for overlap in _COCO_OVERLAPS[1:])
    at = [bootstrap.resampled_ap(weights, curves, owners) for curves in itertools.chain([loosest], tighter)]
    resampled = {"ap": np.mean(at, axis=0), "ap75": at[_AP75]} | dict.fromkeys(
        ("ap50", "voc07", "voc"), at[0]
    )
    return loosest, resampled


def _false_alarms_interval(card: Card, comparison: Comparison, value: float) -> tuple[float, float]:
    alarms = false_alarms(comparison.background_scores(), card.thresholds)
    resampled = bootstrap.resampled_accuracy(bootstrap.draw_weights(len(alarms)), alarms)
    return bootstrap.interval(value, resampled, len(alarms))


def _owners(split: Split, classes: int) -> list[Indices]:
    counted = split.keeping(~split.ignored)
    ends = np.bincount(counted.labels, minlength=classes).cumsum()
    return np.split(counted.owners()[np.argsort(counted.labels)], ends[:-1])
