import numpy as np

from gridsight.core.results import Classification, Detections
from gridsight.data import Sample
from gridsight.report.mistakes import worst_mistakes
from gridsight.report.outcomes import NOTHING, outcomes

THRESHOLDS = np.float32([0.5, 0.5])


def squares(*lefts):
    return np.float32([[left, 0, left + 10, 10] for left in lefts])


def test_each_box_has_one_outcome_and_each_mistake_one_kind():
    sample = Sample(None, np.array([0, 0, 1, 0]), squares(0, 20, 40, 60), np.array([0, 0, 0, 1], bool))
    sample.boxes[3, 3] = 90  # A crowd, much larger than the box within it.
    said = np.array([0, 1, 0, 0, 1, 0, 1])
    scores = np.float32([0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.3])
    found = Detections(None, said.astype(str), said, scores, squares(80, 0, 1, 0, 20, 60, 40), 100, 10)
    each = outcomes([sample], [found], THRESHOLDS)
    kinds = {
        kind.title: [(one.true, one.said, round(one.score, 2)) for one in kind.worst]
        for kind in worst_mistakes(each)
    }
    assert [(one.true, one.said) for one in each].count((0, 0)) == 1
    assert kinds == {
        "Likely label errors": [(NOTHING, 0, 0.99)],
        "Confident wrong answers": [(0, 1, 0.7)],
        "False alarms": [(NOTHING, 1, 0.95), (NOTHING, 0, 0.8)],
        "Misses": [(1, NOTHING, 0.3)],
    }


def test_several_labels_are_judged_one_by_one():
    sample = Sample(None, np.array([1]), squares(), np.zeros(1, bool))
    answer = Classification(None, np.array(["a", "b"]), np.array([0, 1]), np.float32([0.8, 0.2]), True)
    each = outcomes([sample], [answer], THRESHOLDS)
    assert [(one.true, one.said) for one in each] == [(NOTHING, 0), (1, NOTHING)]
