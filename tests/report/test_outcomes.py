from pathlib import Path

import numpy as np

from gridsight.core.results import Classification, Detections
from gridsight.data import Sample
from gridsight.metrics.scores import NO_CLASS
from gridsight.report.label_errors import LabelError, confident_wrong_boxes
from gridsight.report.mistakes import worst_mistakes
from gridsight.report.outcomes import outcomes

THRESHOLDS = np.float32([0.5, 0.5])


def squares(*lefts):
    return np.float32([[left, 0, left + 10, 10] for left in lefts])


def test_each_box_has_one_outcome_and_each_mistake_one_kind():
    sample = Sample(Path("a"), np.array([0, 0, 1, 0]), squares(0, 20, 40, 60), np.array([0, 0, 0, 1], bool))
    sample.boxes[3, 3] = 90  # A crowd, much larger than the box within it.
    classes = np.array([0, 1, 0, 0, 1, 0, 1])
    scores = np.float32([0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.3])
    found = Detections(None, classes.astype(str), classes, scores, squares(80, 0, 1, 0, 20, 60, 40), 100, 10)
    each = outcomes([sample], [found], THRESHOLDS)
    label_errors = [LabelError(sample.path, "val", one) for one in confident_wrong_boxes(each)]
    kinds = {
        kind.title: [(one.label, one.predicted, round(one.score, 2)) for _, one in kind.worst]
        for kind in worst_mistakes([sample.path], each, label_errors)
    }
    assert [(one.label, one.predicted) for one in each].count((0, 0)) == 1
    assert kinds == {
        "Likely label errors": [(NO_CLASS, 0, 0.99)],
        "Wrong classes": [(0, 1, 0.7)],
        "False alarms": [(NO_CLASS, 1, 0.95), (NO_CLASS, 0, 0.8)],
        "Misses": [(1, NO_CLASS, 0.3)],
    }


def test_several_labels_are_judged_one_by_one():
    sample = Sample(None, np.array([1]), squares(), np.zeros(1, bool))
    prediction = Classification(None, np.array(["a", "b"]), np.array([0, 1]), np.float32([0.8, 0.2]), True)
    each = outcomes([sample], [prediction], THRESHOLDS)
    assert [(one.label, one.predicted) for one in each] == [(NO_CLASS, 0), (1, NO_CLASS)]
