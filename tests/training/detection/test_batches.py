"""Echoed batches, background images, and classes that a dataset never labels."""

import collections
import dataclasses

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from PIL import Image

from gridsight import GridsightError
from gridsight.artifacts.hardware import Hardware
from gridsight.data import training_data
from gridsight.networks.rfcn.proposals import AnchorScores
from gridsight.training.pretrained import Pretrained
from gridsight.training.recipes.detector import DETECTOR, TRANSFORMER
from gridsight.training.sampling import MicroBatch
from gridsight.training.tasks import detection, make_card, make_graph, make_task
from gridsight.training.trainer import Trainer
from tests.helpers import step_at

RECIPE = replace(
    DETECTOR, size=128, batch_size=2, frozen_stages=7, echoes=3, detector=replace(TRANSFORMER, width=8)
)


def trainer_for(data, recipe=RECIPE, precision="float32"):
    torch.manual_seed(0)
    card = make_card(data, Pretrained("rfcn_timm/test_vit"), recipe, seed=0)
    task = make_task(data, card, recipe, seed=0)
    return Trainer(make_graph(card, None, recipe), task, recipe, Hardware.choose("cpu", precision))


@pytest.fixture(scope="module")
def data(scenes):
    return training_data(scenes, seed=0)


def test_echoes_compute_each_batch_once_within_bounded_memory(monkeypatch):
    monkeypatch.setattr(detection, "_PIXELS_KEPT", 50)
    echo, computed = detection.Echo(4, pixels_per_step=5, seed=0), collections.Counter()
    for step in range(400):
        batch = echo.batch_at(step)
        (maps,) = echo.maps(batch, 0, lambda batch=batch: computed.update([batch]) or [torch.tensor(batch)])
        assert maps == batch
        assert len(echo._maps) <= 10
    assert computed == dict.fromkeys(range(100), 1)


def test_a_run_that_loses_its_cached_maps_is_the_same_run(data):
    kept, lost = trainer_for(data), trainer_for(data)
    for step in range(5):
        lost.task._echo._maps.clear()
        for trainer in (kept, lost):
            step_at(trainer, 0.3, step)
    torch.testing.assert_close(kept.state_dict(), lost.state_dict(), rtol=0, atol=0)
    assert not kept.graph.network.neck.lateral.weight.equal(
        trainer_for(data).graph.network.neck.lateral.weight
    )


def test_echoes_are_refused_for_a_backbone_that_learns(data):
    with pytest.raises(GridsightError, match="frozen_stages=7"):
        trainer_for(data, replace(RECIPE, frozen_stages=3))


@pytest.mark.parametrize("echoes", [1, 3])
def test_the_hardest_background_is_learned_from_most(echoes, scenes, tmp_path, monkeypatch):
    for number in range(10):
        Image.new("RGB", (300 + number, 300), "white" if number < 2 else "black").save(
            tmp_path / f"{number}.png"
        )
    data = training_data(scenes, seed=0, background=tmp_path)
    recipe = replace(RECIPE, batch_size=8, echoes=echoes, augmentation=replace(RECIPE.augmentation, colour=0))
    trainer, offered, learned = trainer_for(data, recipe), [], []
    network = trainer.graph.network

    def brightness(images, stages):
        offered.extend(images.amax((1, 2, 3)) > 2)
        return AnchorScores(None, images.flatten(1), None)

    def joint_losses(network, images, objects, settings):
        assert len(images) == len(objects.boxes)
        assert not objects.wanted[8:].any()
        learned.extend(images[8:].amax((1, 2, 3)) > 2)
        return {"loss": network.score_maps.bias.sum()}

    monkeypatch.setattr(network, "score_anchors", brightness)
    monkeypatch.setattr(network, "shared_maps", lambda images, stages: images)
    monkeypatch.setattr(detection, "joint_losses", joint_losses)
    for step in range(0, 12 * echoes, echoes):
        step_at(trainer, 0.3, step)
    assert len(offered) == 3 * len(learned) > 0
    assert np.mean(learned) > 1.5 * np.mean(offered)


def test_mining_background_leaves_every_layer_learning(scenes, colours):
    recipe = replace(RECIPE, batch_size=16, echoes=1)
    trainer = trainer_for(training_data(scenes, seed=0, background=colours), recipe, precision="auto")
    pixels, boxes, *_ = trainer.task.batch(1, MicroBatch())
    assert len(pixels) > len(boxes)
    trainer.optimizer.step = lambda: None
    step_at(trainer, 0.3, step=1)
    neck = trainer.graph.network.neck
    assert neck.training
    assert all(weights.grad is not None and weights.grad.any() for weights in neck.parameters())


def test_a_batch_says_which_classes_were_looked_for(data):
    looked_for = np.ones((len(data.train), 4), bool)
    looked_for[:, 2] = False
    trainer = trainer_for(dataclasses.replace(data, train=data.train.checked_for(looked_for)))
    assert trainer.task.batch(0, MicroBatch())[-1].tolist() == [[True, True, False, True]] * 2
    assert all(loss.isfinite() for loss in step_at(trainer, 0.3).loss_tensors.values())
