import copy

import pytest
import torch
from msgspec.structs import replace

from gridsight.artifacts.hardware import Hardware
from gridsight.networks import build
from gridsight.training.loop.updater import Updater
from gridsight.training.recipes import fast, papers
from gridsight.training.task import Phase


def updater_for(network, recipe):
    updater = Updater(Phase(0, network, [network], None), recipe)
    updater.enter_training_mode()
    return updater


@pytest.mark.parametrize("frozen_norm", ["statistics", "all"])
def test_a_step_moves_every_weight_but_the_frozen_ones(frozen_norm):
    recipe = replace(fast.CLASSIFIER, frozen_stages=2, frozen_norm=frozen_norm)
    network = Hardware.choose("cpu").place(build("resnet18", 3))
    before = {name: values.clone() for name, values in network.state_dict().items()}
    updater = updater_for(network, recipe)
    network(torch.randn(4, 3, 64, 64)).square().mean().backward()
    updater.descend(1)
    moved = {name for name, values in network.state_dict().items() if not values.equal(before[name])}
    frozen = ("backbone.stages.0", "backbone.stages.1")
    assert moved == {
        name
        for name, _ in network.named_parameters()
        if not name.startswith(frozen) and not (frozen_norm == "all" and ".norm." in name)
    }


def test_densenets_recipe_is_nesterov_sgd_that_decays_every_parameter():
    ours, images = build("densenet_7_4").double(), torch.randn(4, 3, 32, 32).double()
    theirs = copy.deepcopy(ours)
    updater = updater_for(ours, papers.CIFAR)
    reference = torch.optim.SGD(theirs.parameters(), lr=0.1, momentum=0.9, nesterov=True, weight_decay=1e-4)
    for _ in range(3):
        for network in (ours, theirs):
            network(images).square().mean().backward()
        updater.descend(1)
        reference.step()
        reference.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_rfcns_biases_learn_twice_as_fast_and_are_not_decayed():
    network = build("resnet_8_1")
    updater = updater_for(network, papers.VOC)
    for weights in network.output.parameters():
        weights.grad = torch.ones_like(torch.nn.init.constant_(weights, 100))
    updater.descend(1)
    assert network.output.bias[0].item() == pytest.approx(100 - 2e-3, abs=1e-5)
    assert network.output.weight[0, 0].item() == pytest.approx(100 - 1e-3 * (1 + 5e-4 * 100), abs=1e-5)
