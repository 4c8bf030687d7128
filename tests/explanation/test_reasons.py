import numpy as np
import pytest
import torch
from PIL import Image

import gridsight
from gridsight.artifacts.locate import locate
from gridsight.artifacts.weights import load_graph
from gridsight.explanation.activation import class_activation
from gridsight.explanation.votes import vote_on
from tests.helpers import cli


def test_the_activation_map_is_the_class_weights_applied_to_each_cell(classifier):
    graph, pixels = load_graph(locate(classifier.folder)), np.zeros((32, 64, 3), np.uint8)
    pixels[:, :32], pixels[:, 32:] = (200, 40, 40), (40, 200, 40)
    with torch.no_grad():
        (maps,) = graph.network.backbone(graph.normalise(torch.tensor(pixels)[None]))[-1]
        expected = torch.einsum("c,chw->hw", graph.network.output.weight[1], maps) / maps[0].numel()
    green = class_activation(graph, pixels, 1)
    np.testing.assert_allclose(green, expected, atol=1e-6)
    assert green[:, 8:].mean() > green[:, :8].mean()


def test_the_bins_average_to_the_networks_own_vote(detector, scenes):
    graph, box = load_graph(locate(detector.folder)), np.float32([31, 40, 120, 97])
    pixels = graph.card.resize.prepare(scenes / "val" / "000.jpg").pixels
    with torch.no_grad():
        maps = graph.network.shared_maps(graph.normalise(torch.tensor(pixels)[None]))
        ((logits,),) = graph.network.vote(maps, torch.tensor(box).view(1, 1, 4)).logits
    bins = vote_on(graph, pixels, box, 1).bins
    assert (bins.shape, bins.mean()) == (
        (graph.card.detector.bins,) * 2,
        pytest.approx(float(logits[2] - logits[0]), abs=1e-4),
    )


def test_explain_draws_both_kinds_and_names_what_is_wrong(classifier, detector, colours, scenes, tmp_path):
    image, out = colours / "green" / "0.png", tmp_path / "why.png"
    assert cli("explain", detector.folder, scenes / "val" / "000.jpg", "--out", out).returncode == 0
    picture = gridsight.explain(classifier.folder, image, out=out, label="파랑")
    assert Image.open(out).size == picture.size == (2 * 614, 512)
    for options, message in (
        ({"image": image, "label": "gren"}, "Did you mean 'green'"),
        ({"image": tmp_path / "absent.png"}, "absent.png: No such file"),
        ({"image": out, "out": out}, "is the image to explain"),
    ):
        with pytest.raises(gridsight.GridsightError, match=message):
            gridsight.explain(classifier.folder, **options)
