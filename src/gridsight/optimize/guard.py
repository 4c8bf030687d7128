"""What a faster model may lose, judged so that a small validation set cannot flatter the search.

The images are halved. The search sees one half, and its result must hold on the other and on both together.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gridsight.core.card import Card
from gridsight.core.errors import GridsightError
from gridsight.core.results import Detections, Prediction
from gridsight.data import Dataset, Split
from gridsight.data.dataset import offsets_of
from gridsight.data.sampling import sample_of
from gridsight.inference.evaluation import Evaluation, predict_split, score
from gridsight.inference.model import Model

_GUARDED = ("top1", "balanced", "map", "ap", "ap50")
"""A model has some of these. The first that it has also measures agreement."""
_DISAGREEMENT_PER_ERROR = 0.75
"""Equally good models differ mostly where they are unsure, so on fewer images than either gets wrong."""
_ENOUGH_LABELS = 200
_ROUNDING = 1e-9


class Verdict(NamedTuple):
    passes: bool
    clearly: bool
    """Whether it passes with no allowance for chance, which makes a bolder step worth trying."""
    evaluation: Evaluation
    drop: float
    """The largest of the guarded metrics', as a fraction."""
    agreement: float
    """The first guarded metric, with the original's predictions taken for the labels."""


class Comparison:
    """Compares predictions for one split's images with the labels, and with the original model's."""

    def __init__(
        self, card: Card, dataset: Dataset, split: Split, original: Sequence[Prediction], max_drop: float
    ) -> None:
        self.split, self.original = split, original
        self._card, self._dataset, self._max_drop = card, dataset, max_drop
        self.baseline = score(card, dataset, split, "val", original)
        self._metrics = [name for name in _GUARDED if name in self.baseline.metrics]
        self._pseudo_labelled = _labelled_by(original, split, card)

    def __call__(self, predictions: Sequence[Prediction], *, allow_for_chance: bool) -> Verdict:
        evaluation = score(self._card, self._dataset, self.split, "val", predictions)
        before, first = self.baseline.metrics, self._metrics[0]
        drop = max(before[name] - evaluation.metrics[name] for name in self._metrics)
        agreement = 1.0
        if len(self._pseudo_labelled.labels):
            own_classes = replace(self._dataset, classes=tuple(self._card.names))
            agreed = score(self._card, own_classes, self._pseudo_labelled, "val", predictions)
            agreement = agreed.metrics[first]
        # Each changed prediction is about as likely to help as to harm: this is the drop's standard error.
        chance = math.sqrt(max(0, 1 - agreement) / len(self.split.labels)) * allow_for_chance
        limit = self._max_drop + _ROUNDING
        passes = drop <= limit + chance and 1 - agreement <= limit + _DISAGREEMENT_PER_ERROR * (
            1 - before[first]
        )
        return Verdict(passes, passes and drop <= limit, evaluation, drop, agreement)


class Guard:
    def __init__(
        self, original: Model, dataset: Dataset, split: Split, max_drop: float, train: Split | None = None
    ) -> None:
        """`max_drop` is a fraction. Where `split` has few labels, a result must hold on `train` too."""
        parts = list(halves(dataset, split))
        if train and len(split.labels) < _ENOUGH_LABELS:
            parts.append(sample_of(train, _ENOUGH_LABELS, seed=0))
        self.search, *self._unused = (
            Comparison(original.card, dataset, part, list(predict_split(original, part)), max_drop)
            for part in parts
        )
        predictions = [*self.search.original, *self._unused[0].original]
        self.whole = Comparison(original.card, dataset, parts[0].joined(parts[1]), predictions, max_drop)

    def confirm(self, model: Model, searched: Sequence[Prediction]) -> Verdict:
        """The verdict on all the images, given the model's predictions for the search's."""
        predictions = [list(predict_split(model, comparison.split)) for comparison in self._unused]
        verdict = self.whole([*searched, *predictions[0]], allow_for_chance=False)
        others = (
            comparison(some, allow_for_chance=True)
            for comparison, some in zip(self._unused, predictions, strict=True)
        )
        return verdict._replace(passes=verdict.passes and all(other.passes for other in others))


def halves(dataset: Dataset, split: Split) -> tuple[Split, Split]:
    """Dealt out in the order of each image's first class, so that both have their share of every class."""
    counted = split.keeping(~split.ignored)
    labelled = np.flatnonzero(np.diff(counted.offsets))
    if len(labelled) < 2:
        raise GridsightError(f"{dataset.source}: needs at least two labelled images to validate on")
    first_class = np.full(len(split), -1)
    first_class[labelled] = counted.labels[counted.offsets[labelled]]
    order = np.lexsort((np.random.default_rng(0).random(len(split)), first_class))
    return split.subset(order[0::2]), split.subset(order[1::2])


def _labelled_by(predictions: Sequence[Prediction], split: Split, card: Card) -> Split:
    """The same images, labelled with what `predict` would report for them."""
    floors = np.array(card.thresholds)
    rows = [np.flatnonzero(one.scores >= floors[one.indices]) if len(floors) else [0] for one in predictions]
    pairs = list(zip(predictions, rows, strict=True))
    labels = np.concatenate([one.indices[kept] for one, kept in pairs])
    boxes = [one.boxes[kept] for one, kept in pairs if isinstance(one, Detections)]
    return replace(
        split,
        offsets=offsets_of(np.array([len(kept) for kept in rows])),
        labels=labels,
        boxes=np.concatenate(boxes) if boxes else split.boxes,
        label_sets=None,  # The original looked for every class.
        ignored=np.zeros(len(labels), bool),
        lines=np.zeros(len(labels), np.int32),
    )
