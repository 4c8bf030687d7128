import copy

import pytest
import torch
from msgspec.structs import replace

from gridsight.artifacts.hardware import Hardware
from gridsight.networks import build
from gridsight.training.optim import Muon, Optimizer, learning_rate_factor
from gridsight.training.recipes import papers
from gridsight.training.recipes.classifier import CLASSIFIER
from gridsight.training.recipes.schema import Schedule
from gridsight.training.tasks.base import Phase
from tests.helpers import Operators


def optimizer_for(network, recipe):
    optimizer = Optimizer(Phase(0, network, [network], None), recipe)
    optimizer.train_mode()
    optimizer.scale_learning_rates(1)
    return optimizer


@pytest.mark.parametrize("frozen_norm", ["statistics", "all"])
def test_a_step_moves_every_weight_but_the_frozen_ones(frozen_norm):
    recipe = replace(CLASSIFIER, frozen_stages=2, frozen_norm=frozen_norm)
    network = Hardware.choose("cpu").place(build("resnet18", 3))
    before = {name: values.clone() for name, values in network.state_dict().items()}
    optimizer = optimizer_for(network, recipe)
    network(torch.randn(4, 3, 64, 64)).square().mean().backward()
    optimizer.step()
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
    optimizer = optimizer_for(ours, papers.CIFAR)
    reference = torch.optim.SGD(theirs.parameters(), lr=0.1, momentum=0.9, nesterov=True, weight_decay=1e-4)
    for _ in range(3):
        for network in (ours, theirs):
            network(images).square().mean().backward()
        optimizer.step()
        reference.step()
        reference.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_rfcns_biases_learn_twice_as_fast_and_are_not_decayed():
    network = build("resnet_8_1")
    optimizer = optimizer_for(network, papers.VOC)
    for weights in network.output.parameters():
        weights.grad = torch.ones_like(torch.nn.init.constant_(weights, 100))
    optimizer.step()
    assert network.output.bias[0].item() == pytest.approx(100 - 2e-3, abs=1e-5)
    assert network.output.weight[0, 0].item() == pytest.approx(100 - 1e-3 * (1 + 5e-4 * 100), abs=1e-5)


def sgd():
    return torch.optim.SGD([torch.zeros(1)], lr=1)


def test_the_linear_rate_rises_holds_and_falls_to_zero():
    shares = [learning_rate_factor(Schedule(warmup=0.1), done, []) for done in (0.05, 0.1, 0.25, 0.625, 1)]
    assert shares == [0.5, 1, 1, 0.5, 0]


@pytest.mark.parametrize(("recipe", "milestones"), [(papers.CIFAR, [150, 225]), (papers.IMAGENET, [30, 60])])
def test_steps_fall_on_the_papers_epochs(recipe, milestones):
    reference = torch.optim.lr_scheduler.MultiStepLR(sgd(), milestones)
    for epoch in range(recipe.epochs):
        assert [learning_rate_factor(recipe.schedule, epoch / recipe.epochs, [])] == pytest.approx(
            reference.get_last_lr()
        )
        reference.optimizer.step()
        reference.step()


def test_plateaus_are_pytorchs_up_to_three_cuts():
    reference = torch.optim.lr_scheduler.ReduceLROnPlateau(sgd(), "max", patience=2, threshold=0, min_lr=1e-3)
    scores = [1, 2, 2, 1, 3, 3, 2, 1, 4, *[4] * 12]
    for count, score in enumerate(scores, start=1):
        reference.step(score)
        assert [learning_rate_factor(papers.VGG.schedule, 0.5, scores[:count])] == pytest.approx(
            reference.get_last_lr()
        )
    assert reference.get_last_lr() == pytest.approx([1e-3])


@pytest.mark.parametrize(("bf16", "tolerance"), [(True, 1e-7), (False, 1e-3)])
@pytest.mark.parametrize("shape", [(8, 6, 3, 3), (16, 4, 1, 1)])
def test_muon_is_pytorchs_and_needs_no_bf16(shape, bf16, tolerance):
    torch.manual_seed(0)
    kernel = torch.randn(shape).contiguous(memory_format=torch.channels_last)
    matrix = kernel.permute(0, 2, 3, 1).flatten(1).clone()
    settings = {"lr": 0.01, "weight_decay": 0.1}
    ours = Muon([{"params": [kernel], **settings}], 0.9, bf16=bf16)
    theirs = torch.optim.Muon([matrix], momentum=0.9, ns_steps=3, adjust_lr_fn="match_rms_adamw", **settings)
    for _ in range(3):
        kernel.grad = torch.randn_like(kernel)
        matrix.grad = kernel.grad.permute(0, 2, 3, 1).flatten(1).clone()
        with Operators() as operators:
            ours.step()
        theirs.step()
    assert (torch.bfloat16 in operators.dtypes) == bf16
    torch.testing.assert_close(kernel.permute(0, 2, 3, 1).flatten(1), matrix, atol=tolerance, rtol=0)


def test_layer_decay_lowers_each_earlier_stages_rate():
    network = build("resnet_8_1")
    sgd = replace(papers.CIFAR.optimiser, rate=1, momentum=0, nesterov=False, weight_decay=0, layer_decay=0.5)
    optimizer = optimizer_for(network, replace(papers.CIFAR, optimiser=sgd))
    for weights in network.parameters():
        weights.grad = torch.ones_like(torch.nn.init.zeros_(weights))
    optimizer.step()
    moved = [-next(stage.parameters()).mean().item() for stage in (*network.backbone.stages, network.output)]
    assert moved == [1 / 8, 1 / 4, 1 / 2, 1, 1]
