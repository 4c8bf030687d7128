import json

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import gridsight


@pytest.mark.usefixtures("unwarmed")
def test_tensorboard_reads_the_curves_of_the_record(colours, tmp_path):
    (another := tmp_path / "tensorboard" / "events.out.tfevents.1.another").parent.mkdir()
    another.touch()
    gridsight.train(colours, model="densenet_7_4", epochs=3, tensorboard=True, out=tmp_path)
    record = json.loads((tmp_path / "run.json").read_text())
    board = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [point.step for point in board.Scalars("loss")] == list(range(1, 10))
    assert [one.value for one in board.Scalars("losses/class")] == [
        one.value for one in board.Scalars("loss")
    ]
    scores = [entry["top1"] for entry in record["history"]]
    assert [point.value for point in board.Scalars("val/top1")] == pytest.approx(scores)
    assert len(scores) == 3
    assert another.exists()


def test_without_the_extra_it_is_refused_at_once(colours, monkeypatch):
    monkeypatch.setattr("gridsight.training.callbacks.find_spec", lambda _: None)
    with pytest.raises(gridsight.GridsightError, match=r"`tensorboard` extra"):
        gridsight.train(colours, tensorboard=True)


class Recorder(gridsight.Callback):
    def __init__(self, last_step):
        self.last_step, self.events = last_step, []

    def on_train_start(self, trainer):
        self.events.append("start")

    def on_step(self, trainer, step):
        self.events.append(step)
        if step.number == self.last_step:
            trainer.stop()

    def on_validation(self, trainer, evaluation):
        self.events.append(evaluation.metrics)

    def on_train_end(self, trainer):
        self.events.append("end")


@pytest.mark.usefixtures("unwarmed")
def test_a_callback_sees_a_detectors_named_losses_and_can_stop_the_run(scenes, tmp_path):
    settings = {"optimiser.rate": 0.004, "schedule.warmup": 0, "batch_size": 2}
    options = {"model": "rfcn_resnet18", "epochs": 500, "size": 64, "settings": settings, "out": tmp_path}
    run = gridsight.train(scenes, callbacks=[recorder := Recorder(last_step=2)], **options)
    start, first, second, metrics, end = recorder.events
    assert (start, first.number, second.number, metrics, end) == ("start", 1, 2, run.metrics, "end")
    assert first.losses.keys() >= {"objectness", "proposal_box", "class", "box"}
    assert first.learning_rate == 0.004
    assert json.loads((tmp_path / "run.json").read_text())["losses"][-1][0] == 2
    assert run.report_path.exists()
