import json

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import gridsight


@pytest.mark.usefixtures("unwarmed")
def test_tensorboard_reads_the_curves_of_the_record(colours, tmp_path):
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


def test_without_the_extra_it_is_refused_at_once(colours, monkeypatch):
    monkeypatch.setattr("gridsight.training.callbacks.find_spec", lambda _: None)
    with pytest.raises(gridsight.GridsightError, match=r"`tensorboard` extra"):
        gridsight.train(colours, tensorboard=True)
