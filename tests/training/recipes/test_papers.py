"""Each paper's recipe, run as a user runs it."""

import json

import numpy as np
import pytest
from safetensors.torch import load_file

import gridsight
from gridsight.artifacts.locate import locate
from tests.helpers import write_colours

pytestmark = pytest.mark.usefixtures("unwarmed")


def recipe_of(run):
    return json.loads((run.folder / "run.json").read_text())["recipe"]


def test_vgg_from_scratch_then_only_its_fully_connected_layers_at_another_scale(colours, tmp_path):
    common = {"recipe": "paper", "device": "cpu"}
    first = gridsight.train(
        colours,
        model="vgg11",
        weights="none",
        size=32,
        epochs=12,
        settings={"batch_size": 12, "schedule.patience": 12},  # It starts slowly, which is no plateau.
        out=tmp_path / "a",
        **common,
    )
    assert first.metrics["top1"] == 1
    card = locate(first.folder).card
    assert (card.normalisation.std, card.resize.short_side) == ((1 / 255,) * 3, 36)

    settings = {"batch_size": 12, "frozen_stages": 6, "augmentation.scales": [48, 48]}
    second = gridsight.train(
        colours, weights=first.folder, epochs=1, settings=settings, out=tmp_path / "b", **common
    )
    assert [recipe_of(run)["optimiser"]["rate"] for run in (first, second)] == [0.01, 0.001]
    assert locate(second.folder).card.normalisation == card.normalisation
    before, after = (load_file(run.model_path) for run in (first, second))
    assert {name.split(".")[0] for name in after if not after[name].equal(before[name])} == {
        "summary",
        "output",
    }


def test_a_densenet_at_any_compression_keeps_its_last_epoch(colours, tmp_path):
    settings = {"compression": 0.25, "batch_size": 12, "learn_from_val": True}
    run = gridsight.train(
        colours, model="densenet_c_7_4", recipe="paper", epochs=8, settings=settings, out=tmp_path
    )
    assert locate(run.folder).card.provenance.steps == 8 * 4
    assert load_file(run.model_path)["backbone.stages.2.transition.conv.weight"].shape[:2] == (5, 20)
    assert gridsight.evaluate(run.folder, colours, engine="torch").metrics["top1"] == 1


def test_svhn_gets_its_own_settings(tmp_path):
    run = gridsight.train(
        write_colours(tmp_path / "svhn", 3), model="densenet_7_4", recipe="paper", epochs=1, out=tmp_path
    )
    assert (recipe_of(run)["dropout"], recipe_of(run)["augmentation"]["flip"]) == (0.2, False)
    np.testing.assert_array_equal(locate(run.folder).card.normalisation.std, 1)


def test_rfcn_learns_by_four_alternating_steps(scenes, tmp_path):
    quick = {
        "batch_size": 1,
        "frozen_stages": 4,
        "optimiser": {"name": "adamw", "rate": 0.003, "backbone_share": 0.1},
        "detector": {"width": 64, "proposal_width": 64, "anchors": [[24, 24], [40, 40]], "proposals": 50},
        "loss": {"proposals": 50, "examples": 32},
        "validations": 1,
    }
    run = gridsight.train(
        scenes, recipe="paper", size=192, epochs=10, settings=quick, out=tmp_path, device="cpu"
    )
    assert run.metrics["ap50"] > 0.2


@pytest.mark.parametrize(
    ("recipe", "score_maps", "proposer"),
    [("paper", (5 * 49, 1024, 1, 1), 256), ("tutorial", (5 * 9, 1024, 3, 3), 512)],
)
def test_the_papers_rfcn_and_the_tutorials(recipe, score_maps, proposer, scenes, tmp_path):
    run = gridsight.train(scenes, recipe=recipe, size=48, epochs=1, out=tmp_path, device="cpu")
    tensors = load_file(run.model_path)
    assert (tensors["score_maps.weight"].shape, tensors["proposer.hidden.weight"].shape[1]) == (
        score_maps,
        proposer,
    )
