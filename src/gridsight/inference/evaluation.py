"""Scoring a model on a split. `eval` and validation during training are both this."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gridsight.core.arrays import Flags, Floats, Indices
from gridsight.core.card import Card, TaskName
from gridsight.core.choices import ViewsName
from gridsight.core.errors import GridsightError, UnreadableImage, suggestion
from gridsight.core.progress import Progress, no_progress
from gridsight.core.results import Classification, Detections, Failure, Prediction
from gridsight.data import Dataset, Split
from gridsight.data.background import is_background
from gridsight.inference.model import TOP_CLASSES, Model
from gridsight.metrics.calibration import calibration_error
from gridsight.metrics.classification import score_classification
from gridsight.metrics.multi_label import score_multi_label
from gridsight.metrics.scores import TITLES, GroundTruth, ImageDetections, Scores
from gridsight.metrics.thresholds import false_alarms

UNREADABLE_ADVICE = "a score without this image would mislead. Mend it, or add --skip-unreadable to `eval`"


@dataclass(frozen=True)
class Evaluation:
    task: TaskName
    split: str
    images: int
    """The readable ones, without any background images."""
    metrics: dict[str, float]
    """By the names in `TITLES`."""
    per_class: dict[str, dict[str, int | float | None]]
    """By the model's class names. The metrics of a class that the split lacks are None."""
    seen: int | None = None
    """How many of the images the model has learned from; None if that is not known."""
    left_out: int = 0
    """How many of those the metrics leave out: all, or none."""
    unreadable: int = 0
    """Further images, which were skipped."""
    background: int = 0
    """How many images `false_alarms` is a share of."""
    temperature: float = 1
    """What the logits were divided by for these scores."""

    @property
    def shown_metrics(self) -> dict[str, float]:
        """Without top-5 where every prediction lists all the classes."""
        trivial = "top5" if len(self.per_class) <= TOP_CLASSES else None
        return {name: value for name, value in self.metrics.items() if name != trivial}

    @property
    def caption(self) -> str:
        """Which images the metrics are of."""
        parts = [f"Split {self.split}, {self.images:,} images"]
        if self.left_out:
            unseen = self.images - self.left_out
            parts.append(f"scored on the {unseen:,} unseen, since the model learned from {self.left_out:,}")
        elif self.seen:
            parts.append(f"of which the model learned from {self.seen:,}, so the scores are too high")
        if self.unreadable:
            parts.append(f"not counting {self.unreadable:,} unreadable")
        return ", ".join(parts)

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "temperature"}

    def _repr_html_(self) -> str:
        from gridsight.core.notebook import html_table

        metrics = self.shown_metrics
        rows: list[tuple[str, Mapping[str, float | None]]] = [("all", metrics), *self.per_class.items()]
        return html_table(
            self.caption,
            ["class", *(TITLES[name] for name in metrics)],
            [[label, *map(scores.get, metrics)] for label, scores in rows],
        )


class EvaluationOutputs(NamedTuple):
    """A model's predictions for every image of a split, with their scores."""

    card: Card
    dataset: Dataset
    split: Split
    predictions: Sequence[Prediction]
    evaluation: Evaluation


class Comparison(NamedTuple):
    """Predictions beside the labels that they are judged by."""

    split: Split
    """With the model's classes."""
    predictions: list[Prediction]
    """Where classes are judged one by one, without those that an image was not labelled for."""
    labelled: Flags
    """(images, classes)"""

    @classmethod
    def of(
        cls, card: Card, dataset: Dataset, split: Split, predictions: Iterable[Prediction]
    ) -> "Comparison":
        split = in_models_classes(card, dataset, split)
        labelled = split.labelled(len(card.classes))
        if card.thresholds and not labelled.all():
            predictions = (one[known[one.indices]] for one, known in zip(predictions, labelled, strict=True))
        return cls(split, list(predictions), labelled)

    def without_background(self) -> "Comparison":
        rows = np.flatnonzero(~is_background(self.split))
        return Comparison(
            self.split.subset(rows), [self.predictions[row] for row in rows], self.labelled[rows]
        )

    def background_scores(self) -> Floats:
        """(background images, classes) each class's best score, or 0."""
        rows = np.flatnonzero(is_background(self.split))
        best = np.zeros((len(rows), self.labelled.shape[1]), np.float32)
        for scores, row in zip(best, rows, strict=True):
            np.maximum.at(scores, self.predictions[row].indices, self.predictions[row].scores)
        return best

    def presence(self) -> Flags:
        return self.split.presence(self.split.labels, self.labelled.shape[1])

    def ground_truths(self) -> list[GroundTruth]:
        return [GroundTruth(sample.boxes, sample.labels, sample.ignored) for sample in self.split]

    def detections(self) -> list[ImageDetections]:
        found = (one for one in self.predictions if isinstance(one, Detections))
        return [ImageDetections(one.boxes, one.indices, one.scores) for one in found]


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
            raise UnreadableImage(f"{result.error}; {UNREADABLE_ADVICE}")
        progress(done / len(split), f"{done}/{len(split)} images")
        yield result


def score(
    card: Card, dataset: Dataset, split: Split, name: str, predictions: Iterable[Prediction]
) -> Evaluation:
    """`predictions` has one for each image. It is not read until the labels are known to fit the model."""
    require_scorable(card, dataset, split, name)
    if card.thresholds:
        scores = _score_by_class(card, Comparison.of(card, dataset, split, predictions))
    else:
        scores = _score_best_class(in_models_classes(card, dataset, split).labels, predictions, card)
    per_class, background = (
        dict(zip(card.names, scores.per_class, strict=True)),
        int(is_background(split).sum()),
    )
    return Evaluation(
        card.task, name, len(split) - background, scores.overall, per_class, background=background
    )


def require_scorable(card: Card, dataset: Dataset, split: Split, name: str) -> None:
    """Raise unless the labels of `split`, which is called `name`, fit the model."""
    if dataset.task != card.task:
        raise GridsightError(
            f"{dataset.title}: is labelled for {dataset.task}, but the model does {card.task}; "
            "name a model and a dataset of one task"
        )
    if split.ignored.all():
        lacking = "boxes" if card.task == "detection" else "labels"
        raise GridsightError(
            f"{dataset.title}: the {name} split has no {lacking} to score against; try another --split"
        )
    if not card.thresholds and not split.has_one_label_each():
        raise GridsightError(
            f"{dataset.title}: has images with several labels or none, but the model gives one; "
            "train a model on such data to score it"
        )
    match_classes(card, dataset, split)


def in_models_classes(card: Card, dataset: Dataset, split: Split) -> Split:
    """With labels as the model's indices. No image is labelled for a class that the dataset lacks."""
    indices = match_classes(card, dataset, split)
    own = np.ones((1, len(indices)), bool) if split.label_sets is None else split.label_sets
    label_sets = np.zeros((len(own), len(card.classes)), bool)
    label_sets[:, indices[indices >= 0]] = own[:, indices >= 0]
    ids = split.label_set_ids * (split.label_sets is not None)
    return replace(split, labels=indices[split.labels], label_sets=label_sets, label_set_ids=ids)


def match_classes(card: Card, dataset: Dataset, split: Split) -> Indices:
    """The model's index for each of the dataset's classes, found by name or id; -1 for an unused one."""
    known = card.class_indices()
    for label in np.unique(split.labels):
        if (name := dataset.classes[label]) not in known:
            advice = suggestion(name, known) or " Name the classes to score with --classes."
            raise GridsightError(f"{dataset.title}: has the class '{name}', which the model lacks.{advice}")
    return np.array([known.get(name, -1) for name in dataset.classes], dtype=np.int64)


def probabilities_in(predictions: Iterable[Prediction]) -> Floats:
    """(N, classes)"""
    return np.stack([one.probabilities for one in predictions if isinstance(one, Classification)])


def _score_best_class(labels: Indices, predictions: Iterable[Prediction], card: Card) -> Scores:
    rows, confidences = zip(*((one.indices, one.scores[0]) for one in predictions), strict=True)
    ranked = np.stack(rows)
    scores = score_classification(ranked, labels, len(card.classes))
    scores.overall["calibration_error"] = calibration_error(np.array(confidences), ranked[:, 0] == labels)
    return scores


def _score_by_class(card: Card, comparison: Comparison) -> Scores:
    """Background images count in the thresholds and in `false_alarms`, and in no other metric."""
    background, scored = comparison.background_scores(), comparison.without_background()
    if card.multi_label:
        probabilities = probabilities_in(scored.predictions)
        scores = score_multi_label(probabilities, scored.presence(), scored.labelled, background)
    else:
        from gridsight.metrics.detection import score_detection  # Its scorer is slow to import.

        scores = score_detection(scored.ground_truths(), scored.detections(), len(card.classes), background)
    if len(background):
        scores.overall["false_alarms"] = float(false_alarms(background, card.thresholds).mean())
    return scores
