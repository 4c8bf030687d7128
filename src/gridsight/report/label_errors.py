"""Every image's label, ranked by how likely it is to be wrong.

A model repeats the labels that it has learned, so its own predictions judge only the images that it has not
seen. A classifier's training images are judged by a probe on their embeddings.
"""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gridsight.core.arrays import Floats, Indices
from gridsight.core.card import Card
from gridsight.core.geometry import areas, intersections
from gridsight.data import Split
from gridsight.inference.evaluation import Comparison, probabilities_in
from gridsight.metrics.label_errors import Doubt, doubts, leave_one_out
from gridsight.metrics.scores import NO_CLASS
from gridsight.report.outcomes import Outcome

_LIKELY_MARGIN = 0.5
_FEWEST_OF_A_CLASS = 3
_CLEAR_OF_ANY_LABEL = 0.1


class LabelError(NamedTuple):
    path: Path
    split: str
    outcome: Outcome
    """Its `predicted` is the class that is suggested instead, and its `score` is the ranking's."""

    @property
    def is_likely(self) -> bool:
        return self.outcome.predicted_box is not None or self.outcome.score >= _LIKELY_MARGIN


def probe_labels(card: Card, split: Split, images: Indices, embeddings: Floats) -> list[Doubt]:
    """Judge a classifier's `images`, which are positions in `split`, by their (N, width) embeddings."""
    probed, classes = split.subset(images), len(card.classes)
    present = probed.presence(probed.labels, classes)
    # A probe cannot learn a class from the one or two other images that have it.
    judged = present.sum(axis=0) >= _FEWEST_OF_A_CLASS
    if not judged.any() or not np.isfinite(embeddings).all():
        return []
    probabilities = leave_one_out(embeddings, present, multi_label=card.multi_label)
    found = doubts(probabilities, present, probed.labelled(classes) & judged, multi_label=card.multi_label)
    return [
        one._replace(image=int(images[one.image])) for one in found if card.multi_label or judged[one.label]
    ]


def probed_label_errors(split: Split, found: Sequence[Doubt]) -> list[LabelError]:
    return [LabelError(split.paths[doubt.image], "train", Outcome(*doubt)) for doubt in found]


def ranked_label_errors(
    card: Card, name: str, comparison: Comparison, outcomes: Sequence[Outcome], probed: Sequence[LabelError]
) -> list[LabelError]:
    """Those of the scored split, which is called `name`, and the `probed` ones, most doubtful first."""
    if card.task == "detection":
        found = confident_wrong_boxes(outcomes)
    else:
        columns = probabilities_in(comparison.predictions), comparison.presence(), comparison.labelled
        found = [Outcome(*doubt) for doubt in doubts(*columns, multi_label=card.multi_label)]
    own = (LabelError(comparison.split.paths[outcome.image], name, outcome) for outcome in found)
    judged = {error.path for error in probed}
    errors = [*probed, *(error for error in own if error.path not in judged)]
    return sorted(errors, key=lambda error: -error.outcome.score)


def confident_wrong_boxes(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Wrong detections that score as high as their class's typical right one."""
    right, labelled = defaultdict(list), defaultdict(list)
    for one in outcomes:
        if one.label == one.predicted:
            right[one.predicted].append(one.score)
        if one.label_box is not None:
            labelled[one.image].append(one.label_box)
    usual = {label: statistics.median(scores) for label, scores in right.items()}

    def doubts_the_label(one: Outcome) -> bool:
        """A second box on a labelled object, or a loose one, is the model's fault however sure it is."""
        if one.predicted_box is None or one.label == one.predicted or one.score < usual.get(one.predicted, 2):
            return False
        if one.label != NO_CLASS or not labelled[one.image]:
            return True
        boxes, predicted = np.stack(labelled[one.image]), one.predicted_box[None]
        shared = intersections(predicted, boxes) / np.minimum(areas(predicted), areas(boxes))
        return bool(shared.max() < _CLEAR_OF_ANY_LABEL)

    return list(filter(doubts_the_label, outcomes))
