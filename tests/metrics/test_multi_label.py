import numpy as np
import pytest

from gridsight.metrics.multi_label import score_multi_label


@pytest.mark.parametrize("seed", range(5))
def test_ap_and_auc_follow_their_definitions_with_ties(seed):
    random = np.random.default_rng(seed)
    present = random.random((60, 4)) < [0.5, 0.2, 0, 1]
    scores = (random.random((60, 4)) + 0.3 * present).round(1).astype(np.float32) / 2
    result = score_multi_label(scores, present)
    for column, truth, ours in zip(scores.T[:2], present.T, result.per_class, strict=False):
        margins = column[truth, None] - column[~truth]
        assert ours["auc"] == pytest.approx(np.mean((margins > 0) + (margins == 0) / 2))
        assert ours["map"] == pytest.approx(np.mean([truth[column >= one].mean() for one in column[truth]]))
    assert [(one["map"], one["auc"]) for one in result.per_class[2:]] == [(None, None), (1, None)]
    assert result.overall["auc"] == pytest.approx(np.mean([one["auc"] for one in result.per_class[:2]]))
