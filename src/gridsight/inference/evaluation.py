"""Scoring a model on a split. `eval` and validation during training are both this."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from gridsight.core.arrays import Floats, Indices
from gridsight.core.card import Card, TaskName
from gridsight.core.choices import ViewsName
from gridsight.core.errors import GridsightError, UnreadableImage, suggestion
from gridsight.core.progress import Progress, no_progress
from gridsight.core.results import Detections, Failure, Prediction
from gridsight.data import Dataset, Split
from gridsight.inference.model import Model
from gridsight.metrics.classification import score_classification
from gridsight.metrics.multi_label import score_multi_label
from gridsight.metrics.scores import TITLES, GroundTruth, ImageDetections, Scores


@dataclass(frozen=True)
class Evaluation:
    task: TaskName
    split: str
    images: int
    metrics: dict[str, float]
    """`top1`, `top5` and `balanced`; or `map` and `auc`; or `ap`, `ap50`, `ap75`, `voc07` and `voc`."""
    per_class: dict[str, dict[str, int | float | None]]
    """By the model's class names. The metrics of a class that the split lacks are None."""

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def _repr_html_(self) -> str:
        from gridsight.core.notebook import html_table

        rows: list[tuple[str, Mapping[str, float | None]]] = [("all", self.metrics), *self.per_class.items()]
        return html_table(
            f"{self.split}, {self.images:,} images",
            ["class", *(TITLES[name] for name in self.metrics)],
            [[label, *map(scores.get, self.metrics)] for label, scores in rows],
        )


class EvaluationOutputs(NamedTuple):
    """A model's answers for every image of a split, with their scores."""

    card: Card
    dataset: Dataset
    split: Split
    predictions: Sequence[Prediction]
    evaluation: Evaluation


def predict_split(
    model: Model,
    split: Split,
    views: ViewsName = "center",
    scales: Sequence[int] = (),
    progress: Progress = no_progress,
) -> Iterator[Prediction]:
    """Down to a score of 0, so that they cover the whole precision-recall curve."""
    results = model.stream(split.paths, threshold=0, views=views, scales=scales)
    for done, result in enumerate(results, start=1):
        if isinstance(result, Failure):
            raise UnreadableImage(f"{result.error}; a score without this image would mislead")
        progress(done / len(split), f"{done}/{len(split)} images")
        yield result


def score(
    card: Card, dataset: Dataset, split: Split, name: str, predictions: Iterable[Prediction]
) -> Evaluation:
    """`predictions` has one for each image. It is not read until the labels are known to fit the model."""
    if dataset.task != card.task:
        raise GridsightError(
            f"{dataset.source}: is labelled for {dataset.task}, but the model does {card.task}"
        )
    split = in_models_classes(card, dataset, split)
    if card.multi_label:
        if not len(split.labels):
            raise GridsightError(f"{dataset.source}: the {name} split has no labels to score against")
        by_class = scores_by_class(predictions)
        scores = score_multi_label(by_class, split.presence(split.labels, len(card.classes)))
    elif card.task == "classification":
        if not split.has_one_label_each():
            raise GridsightError(
                f"{dataset.source}: has images with several labels or none, but the model gives one"
            )
        ranked = np.stack([prediction.indices for prediction in predictions])
        scores = score_classification(ranked, split.labels, len(card.classes))
    else:
        truths = ground_truths_in(split)
        if all(truth.ignored.all() for truth in truths):
            raise GridsightError(f"{dataset.source}: the {name} split has no boxes to score against")
        scores = _score_detections(truths, predictions, len(card.classes))
    per_class = dict(zip(card.names, scores.per_class, strict=True))
    return Evaluation(card.task, name, len(split), scores.overall, per_class)


def was_trained_on(card: Card, dataset: Dataset, split: str) -> bool:
    """As far as names can tell."""
    return split in ("train", "all") and card.provenance.dataset == dataset.name


def in_models_classes(card: Card, dataset: Dataset, split: Split) -> Split:
    return dataclasses.replace(split, labels=match_classes(card, dataset, split)[split.labels])


def ground_truths_in(split: Split) -> list[GroundTruth]:
    return [GroundTruth(sample.boxes, sample.labels, sample.ignored) for sample in split]


def calibrated(card: Card, evaluation: Evaluation, *, keep_unseen: bool = False) -> Card:
    """With these scores, and the thresholds that maximised F1.

    A class that was never found gets the others' median or, with `keep_unseen`, keeps its own.
    """
    card = replace(card, provenance=replace(card.provenance, validation=evaluation.metrics))
    best = [scores.get("best_threshold") for scores in evaluation.per_class.values()]
    if not (found := [threshold for threshold in best if threshold is not None]):
        return card
    spare = card.thresholds if keep_unseen else [float(np.median(found))] * len(best)
    pairs = zip(best, spare, strict=True)
    return replace(card, thresholds=tuple(other if own is None else own for own, other in pairs))


def _score_detections(
    truths: Sequence[GroundTruth], predictions: Iterable[Prediction], classes: int
) -> Scores:
    from gridsight.metrics.detection import score_detection  # Its scorer is slow to import.

    return score_detection(truths, detections_in(predictions), classes)


def detections_in(predictions: Iterable[Prediction]) -> list[ImageDetections]:
    return [
        ImageDetections(one.boxes, one.indices, one.scores)
        for one in predictions
        if isinstance(one, Detections)
    ]


def scores_by_class(predictions: Iterable[Prediction]) -> Floats:
    """(N, classes), from multi-label answers that hold every class."""
    return np.stack([prediction.scores[np.argsort(prediction.indices)] for prediction in predictions])


def match_classes(card: Card, dataset: Dataset, split: Split) -> Indices:
    """The model's index for each of the dataset's classes, found by name or id."""
    known = card.class_indices()
    for label in np.unique(split.labels):
        if (name := dataset.classes[label]) not in known:
            raise GridsightError(
                f"{dataset.source}: has the class '{name}', which the model lacks.{suggestion(name, known)}"
            )
    return np.array([known.get(name, -1) for name in dataset.classes], dtype=np.int64)
