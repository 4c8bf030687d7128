import pytest
import torch
from msgspec.structs import replace

from gridsight.artifacts.hardware import Hardware
from gridsight.data import training_data
from gridsight.training.pretrained import Pretrained
from gridsight.training.recipes import papers
from gridsight.training.sampling import MicroBatch
from gridsight.training.tasks import make_card, make_graph, make_task
from gridsight.training.trainer import Trainer
from tests.helpers import step_at

START = Pretrained("rfcn_resnet18")
RECIPE = replace(
    papers.VOC,
    size=96,
    batch_size=2,
    detector=replace(papers.VOC.detector, width=8, proposal_width=8, anchors=((24, 24),)),
)


def test_each_of_the_four_steps_changes_only_its_own_layers(scenes):
    data = training_data(scenes, seed=0)
    task = make_task(data, make_card(data, START, RECIPE, seed=0), RECIPE, seed=0)
    trainer = Trainer(make_graph(task.card, None, RECIPE), task, RECIPE, Hardware.choose("cpu"))

    def weights():
        return {name: one for name, one in trainer.state_dict().items() if name.startswith("networks.")}

    def changed_by(done):
        before = {name: tensor.clone() for name, tensor in weights().items()}
        step_at(trainer, done)
        after = weights()
        names = [name.split(".") for name in after if not after[name].equal(before[name])]
        owners = {"0": "first", "1": "detector"}
        return {
            (owners[name[1]], f"conv{int(name[4]) + 1}" if name[2] == "backbone" else name[2])
            for name in names
        }

    own = {("detector", part) for part in ("conv5", "neck", "score_maps", "box_maps")}
    assert changed_by(0) == {("first", "conv3"), ("first", "conv4"), ("first", "proposer")}
    assert changed_by(0.2) == {("detector", "conv3"), ("detector", "conv4"), *own}
    assert changed_by(0.5) == {("detector", "proposer")}
    assert changed_by(0.7) == own


def test_whole_images_come_at_each_of_the_scales_with_their_boxes(scenes):
    recipe = replace(RECIPE, batch_size=1, augmentation=replace(RECIPE.augmentation, scales=(60, 120)))
    data = training_data(scenes, seed=0)
    task = make_task(data, make_card(data, START, recipe, seed=0), recipe, seed=0)
    batches = [task.batch(step, MicroBatch()) for step in range(task.steps_per_epoch)]
    assert {tuple(batch[0].shape) for batch in batches} == {(1, 60, 80, 3), (1, 120, 160, 3)}
    widths = torch.cat(
        [(boxes[0, :, 2] - boxes[0, :, 0]) * 480 / pixels.shape[2] for pixels, boxes, *_ in batches]
    )
    expected = data.train.boxes[:, 2] - data.train.boxes[:, 0]
    assert sorted(widths.tolist()) == pytest.approx(sorted(expected.tolist()), abs=1e-3)
