"""What a step must not do on a GPU, checked on any device, and the steps that only a GPU can take."""

from contextlib import nullcontext

import pytest
import torch
from msgspec.structs import replace
from torch.optim.swa_utils import AveragedModel

from gridsight.artifacts.hardware import Hardware
from gridsight.data import training_data
from gridsight.training.pretrained import Pretrained
from gridsight.training.recipes import papers
from gridsight.training.recipes.classifier import CLASSIFIER
from gridsight.training.recipes.detector import DETECTOR
from gridsight.training.tasks import make_card, make_graph, make_task
from gridsight.training.trainer import Trainer
from tests.helpers import Operators, step_at

SCRATCH = replace(CLASSIFIER, frozen_stages=0, frozen_norm="none")


def trainer_for(folder, model, recipe, hardware):
    data = training_data(folder, seed=0)
    task = make_task(data, make_card(data, Pretrained(model), recipe, 0), recipe, 0)
    torch.manual_seed(0)
    return Trainer(make_graph(task.card, None, recipe), task, recipe, hardware)


def losses_of(trainer, steps):
    return [step_at(trainer, 0.3, step).loss_tensors for step in range(steps)]


@pytest.mark.parametrize(
    ("data", "model", "recipe", "expected"),
    [
        ("colours", "resnet_8_1", SCRATCH, set()),
        ("scenes", "rfcn_resnet18", replace(DETECTOR, batch_size=2), {"gridsight::suppress"}),
    ],
)
def test_only_nms_makes_the_host_wait(data, model, recipe, expected, request):
    trainer = trainer_for(request.getfixturevalue(data), model, recipe, Hardware.choose("cpu"))
    with Operators() as operators:
        losses_of(trainer, 1)
    assert operators.waiting == expected


@pytest.mark.parametrize(
    ("data", "model", "recipe"),
    [
        ("colours", "densenet_bc_10_4", replace(SCRATCH, averaged_share=1)),
        ("colours", "resnet_8_1", replace(papers.CIFAR, batch_size=4)),
        ("scenes", "rfcn_resnet18", replace(DETECTOR, batch_size=2)),
    ],
)
def test_a_step_runs_on_a_device_that_is_neither_cpu_nor_cuda(data, model, recipe, request, monkeypatch):
    """Like Apple's GPU, `meta` refuses host tensors and the kernels that only those two have."""
    monkeypatch.setattr(Hardware, "autocast", lambda _: nullcontext())
    trainer = trainer_for(request.getfixturevalue(data), model, recipe, Hardware(torch.device("meta"), False))
    with Operators() as operators:
        (losses,) = losses_of(trainer, 1)
    assert {loss.device.type for loss in losses.values()} == {"meta"}
    assert trainer.optimizer.state_dict()
    # Apple's has no float64, and a copy that is put off may read memory that has been freed.
    assert torch.float64 not in operators.dtypes
    assert not operators.copies_later


def test_a_compiled_step_is_one_graph_and_learns_the_same(colours, monkeypatch):
    """Traced as on a GPU, but run without generating code, which takes a minute."""
    compile_with, hardware = torch.compile, Hardware.choose("cpu", "float32")
    monkeypatch.setattr(
        torch, "compile", lambda call, **_: compile_with(call, backend="aot_eager", fullgraph=True)
    )
    plain, compiled = (
        losses_of(trainer_for(colours, "densenet_7_4", replace(SCRATCH, compile=one), hardware), 3)
        for one in (False, True)
    )
    torch.testing.assert_close(compiled, plain, rtol=1e-3, atol=0)


def test_a_stage_waits_for_its_unfreezing(colours):
    recipe = replace(SCRATCH, frozen_stages=2, unfreezing=0.3)
    trainer = trainer_for(colours, "resnet_8_1", recipe, Hardware.choose("cpu"))

    def changed_by(done):
        stages = trainer.graph.network.backbone.stages
        before = [next(stage.parameters()).clone() for stage in stages]
        step_at(trainer, done)
        return [not next(stage.parameters()).equal(old) for stage, old in zip(stages, before, strict=True)]

    assert changed_by(0.29) == [False, False, False, True]
    assert changed_by(0.3) == [False, False, True, True]


def test_the_final_weights_are_the_mean_of_the_last_steps_also_after_resuming(colours):
    recipe, hardware = replace(SCRATCH, averaged_share=0.5), Hardware.choose("cpu")
    trainer = trainer_for(colours, "resnet_8_1", recipe, hardware)
    reference = AveragedModel(trainer.graph.network, use_buffers=True)
    for step in range(8):
        if step == 6:
            state, trainer = (
                trainer.state_dict(),
                trainer_for(colours, "resnet_8_1", recipe, hardware),
            )
            trainer.load_state_dict(state)
        step_at(trainer, step / 8, step)
        if step > 4:
            reference.update_parameters(trainer.graph.network)
    trainer.state.progress = 1
    trainer.enter_eval_mode()
    ours, expected = (
        [one for one in network.state_dict().values() if one.is_floating_point()]
        for network in (trainer.graph.network, reference.module)
    )
    torch.testing.assert_close(ours, expected)


@pytest.mark.gpu
def test_a_classifiers_step_never_waits_for_the_gpu(colours):
    trainer = trainer_for(colours, "densenet_bc_10_4", SCRATCH, Hardware.choose("cuda"))
    losses_of(trainer, 2)
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = losses_of(trainer, 2)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(one["class"].isfinite() for one in losses)


@pytest.mark.gpu
@pytest.mark.parametrize("pass_size", [8, 16])
def test_compiled_steps_and_cuda_graphs_learn_as_plain_ones_do(colours, pass_size):
    recipes = (replace(SCRATCH, pass_size=pass_size, compile=one) for one in (False, True))
    plain, compiled = (
        losses_of(trainer_for(colours, "densenet_bc_10_4", recipe, Hardware.choose("cuda")), 8)
        for recipe in recipes
    )
    torch.testing.assert_close(compiled, plain, rtol=0.05, atol=0)
