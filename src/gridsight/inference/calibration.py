"""What a model takes from its validation: a classifier's temperature, or each class's threshold."""

import dataclasses

import numpy as np
from msgspec.structs import replace

from gridsight.core.card import Card
from gridsight.core.results import Classification
from gridsight.inference.evaluation import (
    Comparison,
    Evaluation,
    EvaluationOutputs,
    in_models_classes,
    probabilities_in,
    score,
)
from gridsight.metrics.calibration import fit_temperature, softmax
from gridsight.metrics.thresholds import false_alarms

_MOST_LOGITS = 5_000_000
"""One number needs no more to fit it."""


def calibrate(outputs: EvaluationOutputs) -> EvaluationOutputs:
    """The predictions and scores that the model will have once it is saved with `calibrated_card`.

    A classifier's last layer must then be divided by the evaluation's `temperature`.
    """
    card, dataset, split, predictions, evaluation = outputs
    if not card.thresholds:
        logits = np.log(probabilities_in(predictions).clip(np.finfo(np.float32).tiny))
        some = slice(None, None, 1 + logits.size // _MOST_LOGITS)
        temperature = fit_temperature(logits[some], in_models_classes(card, dataset, split).labels[some])
        logits /= temperature
        predictions = [
            dataclasses.replace(one, scores=row[one.indices], probabilities=row)
            for one, row in zip(predictions, softmax(logits), strict=True)
            if isinstance(one, Classification)
        ]
        evaluation = score(card, dataset, split, evaluation.split, predictions)
        evaluation = dataclasses.replace(evaluation, temperature=temperature)
    elif evaluation.background:
        background = Comparison.of(card, dataset, split, predictions).background_scores()
        alarms = false_alarms(background, calibrated_card(card, evaluation).thresholds)
        metrics = evaluation.metrics | {"false_alarms": float(alarms.mean())}
        evaluation = dataclasses.replace(evaluation, metrics=metrics)
    return outputs._replace(predictions=predictions, evaluation=evaluation)


def calibrated_card(card: Card, evaluation: Evaluation, *, keep_unseen: bool = False) -> Card:
    """With these scores, and their temperature or their best thresholds.

    A class that was never found gets the others' median or, with `keep_unseen`, keeps its own. Thresholds
    that were fitted with background images are not fitted again without.
    """
    provenance = card.provenance
    temperature = provenance.temperature * evaluation.temperature
    card = replace(
        card, provenance=replace(provenance, validation=evaluation.metrics, temperature=temperature)
    )
    best = [scores.get("best_threshold") for scores in evaluation.per_class.values()]
    found = [threshold for threshold in best if threshold is not None]
    if not found or ("false_alarms" in provenance.validation and not evaluation.background):
        return card
    spare = card.thresholds if keep_unseen else [float(np.median(found))] * len(best)
    pairs = zip(best, spare, strict=True)
    return replace(card, thresholds=tuple(other if own is None else own for own, other in pairs))
