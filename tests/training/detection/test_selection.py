import dataclasses

import pytest
import torch

from gridsight.artifacts.bare_weights import DETR
from gridsight.artifacts.hardware import Hardware
from gridsight.data import training_data
from gridsight.training.pretrained import Pretrained
from gridsight.training.recipes.resolve import resolve_recipe
from gridsight.training.tasks.detection_selection import choose_model
from tests.helpers import context_for


@pytest.fixture(scope="module")
def data(scenes):
    return training_data(scenes, seed=0)


@pytest.mark.parametrize(
    ("minutes", "options", "expected"),
    [
        (None, {}, (None, None)),
        (5, {}, (None, None)),
        (10, {}, ("rfcn_resnet50", DETR)),
        (10, {"hardware": Hardware(torch.device("cpu"), bf16=False)}, (None, None)),
        (10, {"recipe": "paper"}, (None, None)),
    ],
)
def test_the_backbone_follows_the_budget(data, minutes, options, expected):
    assert choose_model(context_for(data, minutes, **options), None, None) == expected


def test_the_users_choice_stands(data):
    assert choose_model(context_for(data, 20), "rfcn_resnet34", None) == ("rfcn_resnet34", None)
    assert choose_model(context_for(data, 20), None, "rfcn") == (None, "rfcn")


def test_preferring_speed_gives_a_light_network_with_one_pass(data):
    context = dataclasses.replace(context_for(data, 20), prefer="speed")
    model, _ = choose_model(context, None, None)
    detector = resolve_recipe(context, Pretrained(model)).detector
    assert "mobilenet" in model
    assert (detector.passes, detector.proposals) == (1, 100)
