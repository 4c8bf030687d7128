import signal

import numpy as np
import pytest
import torch

import gridsight
from gridsight.artifacts.locate import locate
from gridsight.training.callbacks import Callback
from gridsight.training.tasks.classification import drop_tokens

pytestmark = pytest.mark.usefixtures("unwarmed")


class Interrupt(Callback):
    def on_step(self, trainer, step):
        if step.number == 4:
            signal.raise_signal(signal.SIGINT)


def test_dropping_keeps_the_class_token_first_and_a_share_of_the_others():
    kept = drop_tokens(torch.arange(14.0).expand(50, 14)[..., None], 0.25, prefix=2)[..., 0]
    assert (kept[:, :2] == torch.tensor([0, 1])).all()
    assert {len(set(row)) for row in kept.tolist()} == {2 + 3}
    assert len(kept.unique()) == 14


def test_dinov2_on_a_cached_trunk_resumes_exactly_and_explains_itself(colours, tmp_path):
    options = {"model": "dinov2_small", "epochs": 2, "size": 42, "settings": {"cached_views": 2}}
    whole = gridsight.train(colours, out=tmp_path / "whole", **options)
    with pytest.raises(gridsight.Interrupted):
        gridsight.train(colours, out=tmp_path / "parts", callbacks=[Interrupt()], **options)
    resumed = gridsight.train(colours, out=tmp_path / "parts", resume=True, **options)
    assert whole.metrics["top1"] == 1
    assert resumed.model_path.read_bytes() == whole.model_path.read_bytes()
    assert np.ptp(gridsight.explain(whole.folder, colours / "green" / "0.png")) > 0


def test_preferring_speed_trains_a_light_network_which_a_teacher_can_teach(colours, tmp_path):
    settings = {"teacher": "resnet18", "head_images": 0, "optimiser.rate": 1e-3}
    run = gridsight.train(colours, prefer="speed", epochs=10, size=32, settings=settings, out=tmp_path)
    assert locate(run.folder).card.architecture == "timm/mobilenetv3_large_100"
    assert run.metrics["top1"] == 1


@pytest.mark.parametrize("name", ["test_convnext", "test_byobnet", "test_vit"])
def test_other_families_learn_from_random_weights(name, colours, tmp_path):
    run = gridsight.train(colours, model=f"timm/{name}", weights="none", epochs=25, size=32, out=tmp_path)
    assert gridsight.evaluate(run.folder, colours, engine="torch").metrics["top1"] > 0.9
