"""What `fast` makes of the evidence and of the measured speed, both of which are given here."""

import pytest
import torch

from gridsight import GridsightError
from gridsight.artifacts.hardware import Hardware
from gridsight.data import training_data
from gridsight.training import budget, probes
from gridsight.training.pretrained import load_pretrained
from gridsight.training.recipes.resolve import resolve_recipe
from gridsight.training.tasks import classification_selection
from tests.helpers import context_for


@pytest.fixture(scope="module")
def data(colours):
    return training_data(colours, seed=0)


@pytest.fixture(scope="module")
def starts():
    return {name: load_pretrained("classification", name, None) for name in ("resnet18", "dinov2_small")}


@pytest.fixture
def plan(data, starts, monkeypatch):
    def resolved(model, minutes=None, *, informative=True, centred=True, hardware=None, **settings):
        """A minute allows four passes over the training images."""
        monkeypatch.setattr(probes, "framing", lambda *_: probes.Framing(informative, centred))
        monkeypatch.setattr(probes, "may_mirror", lambda *_: True)
        monkeypatch.setattr(budget, "affordable_images", lambda *_: 4 * minutes * len(data.train))
        return resolve_recipe(context_for(data, minutes, hardware=hardware, **settings), starts[model])

    return resolved


def test_a_convolutional_plan_follows_the_budget(plan):
    short, long, unlimited = (plan("resnet18", minutes) for minutes in (1, 10, None))
    assert short.frozen_stages > long.frozen_stages
    assert short.optimiser.backbone_share > long.optimiser.backbone_share
    assert short.averaged_share < long.averaged_share
    assert short.first_size_share < unlimited.first_size_share


def test_a_transformer_gets_larger_images_and_then_more_views_with_more_time(plan):
    plans = [plan("dinov2_small", minutes) for minutes in (0.01, 0.3, 0.7, 3, 50)]
    sizes = [recipe.size for recipe in plans]
    assert sizes == sorted(sizes)
    assert (sizes[0], sizes[2], sizes[-1]) == (112, 224, 280)
    assert [min(recipe.cached_views, 2) for recipe in plans] == [1, 1, 1, 2, 0]
    assert plan("dinov2_small", 0.01, size=200).size == 200


def test_useless_features_are_neither_kept_frozen_nor_trusted_about_mirroring(plan):
    useful, useless = (plan("resnet18", 1, informative=choice) for choice in (True, False))
    assert (useful.unfreezing, useful.augmentation.flip) == (0.3, True)
    assert (useless.unfreezing, useless.augmentation.flip) == (0, False)


def test_a_subject_that_may_be_anywhere_is_never_cut_off(plan):
    recipe = plan("dinov2_small", centred=False)
    assert (recipe.fit, recipe.token_share, max(recipe.augmentation.zoom)) == ("stretch", 1, 1)


def test_given_settings_win(plan):
    given = {"unfreezing": 0.2, "fit": "crop", "augmentation.flip": True}
    recipe = plan("resnet18", 1, informative=False, centred=False, **given)
    assert (recipe.unfreezing, recipe.fit, recipe.augmentation.flip) == (0.2, "crop", True)
    assert plan("dinov2_small", 1, **{"augmentation.colour": 0.3}).cached_views == 0


def test_a_gpu_compiles_only_for_a_long_run(plan, monkeypatch):
    def compiles(minutes, can_compile=True, **settings):
        monkeypatch.setattr(Hardware, "can_compile", can_compile)
        return plan(
            "resnet18", minutes, hardware=Hardware(torch.device("cuda"), bf16=True), **settings
        ).compile

    assert [compiles(5), compiles(None, epochs=10), compiles(30, can_compile=False)] == [False] * 3
    assert [compiles(30), compiles(None, epochs=20_000), compiles(5, compile=True)] == [True] * 3


@pytest.mark.parametrize(
    ("scores", "missing", "expected"),
    [
        ((0.6, 0.62, 0.66), None, "dinov2_small"),
        ((0.4, 0.7, 0.6), None, "densenet121"),
        ((0.2, 0.1, 0.1), None, "densenet121"),
        ((0.4, 0.7), "dinov2_small", "timm/mobilenetv3_large_100.ra_in1k"),
    ],
)
def test_the_choice_follows_the_probes_among_what_can_be_had(
    scores, missing, expected, data, starts, monkeypatch
):
    def locate(name):
        if name == missing:
            raise GridsightError(f"{name}: cannot be downloaded")

    monkeypatch.setattr("gridsight.training.pretrained.locate", locate)
    monkeypatch.setattr("gridsight.training.pretrained.load_graph", lambda _: starts["resnet18"].graph)
    monkeypatch.setattr(probes, "compare", lambda *_: (list(scores), 96))
    assert classification_selection.choose_model(context_for(data), None, None) == expected
