import dataclasses
import math

import pytest
import torch
from torch.nn import functional as F

from gridsight.artifacts.bare_weights import DETR
from gridsight.artifacts.hardware import Hardware
from gridsight.data import training_data
from gridsight.networks.rfcn.targets import Objects
from gridsight.training.pretrained import Pretrained
from gridsight.training.probes import held_out_scores
from gridsight.training.recipes.resolve import resolve_recipe
from gridsight.training.tasks import detection_selection
from gridsight.training.tasks.detection_selection import choose_model, heatmaps
from tests.helpers import context_for


@pytest.fixture(scope="module")
def data(scenes):
    return training_data(scenes, seed=0)


FLOAT32 = Hardware(torch.device("cpu"), bf16=False)


@pytest.mark.parametrize(
    ("scores", "minutes", "options", "expected"),
    [
        ((0.5, 0.3), None, {}, ("dinov2_small", None)),
        ((0.5, 0.3), 2, {}, ("dinov2_small", None)),
        ((0.5, 0.3), 1, {}, (None, None)),
        ((0.5, 0.3), 3, {"hardware": FLOAT32}, (None, None)),
        ((0.5, 0.3), 5, {"size": 800}, (None, None)),
        ((0.5, 0.3), 5, {"frozen_stages": 1}, (None, None)),
        ((0.5, 0.3), 10, {"recipe": "paper"}, (None, None)),
        ((0.5, 0.48), 5, {}, (None, None)),
        ((0.5, 0.48), 10, {}, ("rfcn_resnet50", DETR)),
        ((0.5, 0.48), 10, {"hardware": FLOAT32}, (None, None)),
    ],
)
def test_the_backbone_follows_the_probes_and_the_budget(
    data, monkeypatch, scores, minutes, options, expected
):
    monkeypatch.setattr(detection_selection, "load_if_available", lambda name: name)
    monkeypatch.setattr(detection_selection, "_probe_scores", lambda *_: (scores, 100))
    assert choose_model(context_for(data, minutes, **options), None, None) == expected


@pytest.mark.parametrize(("cached", "expected"), [("dinov2_small", "dinov2_small"), ("resnet18", None)])
def test_without_the_hub_the_cached_backbone_is_taken(data, monkeypatch, cached, expected):
    monkeypatch.setattr(
        detection_selection, "load_if_available", lambda name: name if name == cached else None
    )
    assert choose_model(context_for(data, 5), None, None) == (expected, None)


@pytest.mark.parametrize(("name", "expected"), [("aquarium", "dinov2_small"), ("bccd", None)])
def test_dinov2_is_chosen_for_animals_but_not_for_blood_cells(shared, name, expected):
    context = context_for(training_data(shared / name, seed=0), hardware=Hardware.choose("cpu"))
    assert choose_model(context, None, None) == (expected, None)


def test_a_heatmap_peaks_at_each_wanted_objects_centre():
    corners = torch.tensor([[[8.0, 24, 72, 88], [80, 0, 96, 16]]])
    wanted = torch.tensor([[True, False]])
    (maps,) = heatmaps(Objects(corners, torch.tensor([[2, 0]]), wanted, ~wanted), classes=3, grid=(6, 7))
    assert maps.shape == (6, 7, 3)
    assert maps[3, 2, 2] == 1
    assert maps[3, 3, 2] == pytest.approx(math.exp(-1 / 2))  # One cell is a quarter of its width.
    assert not maps[..., :2].any()


def test_a_probe_gets_no_credit_for_recognising_an_image():
    random, images = torch.Generator().manual_seed(0), torch.arange(40).repeat_interleave(30)
    cells = torch.randn(len(images), 4, generator=random)
    features = torch.cat((cells, F.one_hot(images).float()), dim=1)
    by_image = torch.randn(40, 1, generator=random)[images]
    learnable, memorised = held_out_scores(features, (cells[:, :2], by_image), images)
    assert learnable > 0.99
    assert memorised < 0.01


def test_the_users_choice_stands(data):
    assert choose_model(context_for(data, 20), "rfcn_resnet34", None) == ("rfcn_resnet34", None)
    assert choose_model(context_for(data, 20), None, "rfcn") == (None, "rfcn")


def test_preferring_speed_gives_a_light_network_with_one_pass(data):
    context = dataclasses.replace(context_for(data, 20), prefer="speed")
    model, _ = choose_model(context, None, "none")
    detector = resolve_recipe(context, Pretrained(model)).detector
    assert "mobilenet" in model
    assert (detector.passes, detector.proposals) == (1, 100)
