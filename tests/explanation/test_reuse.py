import numpy as np
import pytest
import torch
from PIL import Image

import gridsight
from gridsight.explanation.reuse import feature_reuse
from gridsight.networks import build
from tests.helpers import cli


@pytest.mark.parametrize(("name", "inputs"), [("densenet_13_4", 16), ("densenet_bc_22_4", 8)])
def test_each_cell_is_the_mean_absolute_weight_on_one_source(name, inputs):
    network = build(name)
    with torch.no_grad():
        third_layer = network.backbone.stages[1].block.layers[2][0].conv.weight.zero_()
        third_layer[:, inputs : inputs + 2] = -3
        network.backbone.stages[2].transition.conv.weight.zero_()[:, :inputs] = 2
        network.output.weight.zero_()[:, -4:] = 5
    first, _, last = feature_reuse(network)
    np.testing.assert_array_equal(first[:, 2], [0, 1.5, 0, np.nan])
    np.testing.assert_array_equal(first[:, 3], [2, 0, 0, 0])
    np.testing.assert_array_equal(last[:, 3], [0, 0, 0, 5])


def test_explain_draws_a_densenet_and_replaces_only_its_own_pictures(classifier, detector, tmp_path):
    assert cli("explain", classifier.folder, "--out", tmp_path / "reuse.png").returncode == 0
    again = gridsight.explain(classifier.folder, out=tmp_path / "reuse.png")
    assert Image.open(tmp_path / "reuse.png").size == again.size
    Image.new("RGB", (8, 8)).save(tmp_path / "mine.png")
    with pytest.raises(gridsight.GridsightError, match="not replaced"):
        gridsight.explain(classifier.folder, out=tmp_path / "mine.png")
    with pytest.raises(gridsight.GridsightError, match="only a DenseNet"):
        gridsight.explain(detector.folder)
