import torch
from msgspec.structs import replace

from gridsight.artifacts.hardware import Hardware
from gridsight.networks import build
from gridsight.training.optimising import Updater, rate_share
from gridsight.training.recipes import RECIPES


def test_a_step_moves_every_weight_but_the_frozen_ones():
    recipe = RECIPES["fast"]["classification"]
    recipe = replace(recipe, frozen_stages=2, optimiser=replace(recipe.optimiser, name="muon"))
    network = Hardware.choose("cpu").place(build("resnet18", 3))
    before = {name: values.clone() for name, values in network.state_dict().items()}
    updater = Updater(network, recipe)
    updater.enter_training_mode()
    updater.descend(network(torch.randn(4, 3, 64, 64)).square().mean(), done=0.2)
    moved = {name for name, values in network.state_dict().items() if not values.equal(before[name])}
    frozen = ("backbone.stages.0", "backbone.stages.1")
    assert moved == {name for name, _ in network.named_parameters() if not name.startswith(frozen)}


def test_the_rate_rises_holds_and_falls_to_zero():
    assert [rate_share(done, warmup=0.1) for done in (0.05, 0.1, 0.25, 0.625, 1)] == [0.5, 1, 1, 0.5, 0]
