"""Which mistakes are worth a look, and what kind each is."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridsight.core.geometry import areas, intersections
from gridsight.report.outcomes import NOTHING, Outcome

_SHOWN = 12
_CLEAR_OF_ANY_LABEL = 0.1


class MistakeGroup(NamedTuple):
    title: str
    meaning: str
    total: int
    worst: list[Outcome]


def worst_mistakes(outcomes: Sequence[Outcome]) -> list[MistakeGroup]:
    """Each mistake is of one kind. Kinds with none are left out."""
    right, labelled = defaultdict(list), defaultdict(list)
    for one in outcomes:
        if one.true == one.said:
            right[one.said].append(one.score)
        if one.true_box is not None:
            labelled[one.image].append(one.true_box)
    usual = {label: statistics.median(scores) for label, scores in right.items()}

    def doubts_the_label(one: Outcome) -> bool:
        """A second box on a labelled object, or a loose one, is the model's fault however sure it is."""
        if one.score < usual.get(one.said, 2):
            return False
        if one.true != NOTHING or one.said_box is None or not labelled[one.image]:
            return True
        boxes, said = np.stack(labelled[one.image]), one.said_box[None]
        shared = intersections(said, boxes) / np.minimum(areas(said), areas(boxes))
        return bool(shared.max() < _CLEAR_OF_ANY_LABEL)

    doubts: list[Outcome] = []
    wrong: list[Outcome] = []
    alarms: list[Outcome] = []
    misses: list[Outcome] = []
    for one in outcomes:
        if one.said == NOTHING:
            misses.append(one)
        elif one.said != one.true:
            (doubts if doubts_the_label(one) else alarms if one.true == NOTHING else wrong).append(one)
    for group in (doubts, wrong, alarms):
        group.sort(key=lambda one: -one.score)
    # Of equally unnoticed objects, the largest is the most surprising.
    misses.sort(key=lambda one: (one.score, 0 if one.true_box is None else -areas(one.true_box[None])[0]))
    kinds = (
        (
            "Likely label errors",
            "The model disagrees, and is as sure as in its typical right answer.",
            doubts,
        ),
        ("Confident wrong answers", "Another class than the label's, surest first.", wrong),
        (
            "False alarms",
            "Reported where nothing is labelled, loosely, or a second time; surest first.",
            alarms,
        ),
        ("Misses", "Labelled, but not reported; least noticed first.", misses),
    )
    return [
        MistakeGroup(title, meaning, len(group), group[:_SHOWN]) for title, meaning, group in kinds if group
    ]
