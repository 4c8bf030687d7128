import errno
import filecmp
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

import gridsight
from gridsight.training.checkpoint import Checkpointer, earlier_run
from gridsight.training.trainer import Trainer
from tests.helpers import cli, write_colours

pytestmark = pytest.mark.usefixtures("unwarmed")

TINY = {"model": "densenet_bc_10_4", "device": "cpu", "epochs": 6}
SMALL_DETECTOR = {"model": "rfcn_resnet18", "size": 64, "epochs": 2, "device": "cpu"}
CASES = {
    "unfreezing and averaging": (
        "colours",
        {**TINY, "settings": {"frozen_stages": 1, "unfreezing": 0.3, "averaged_share": 0.7}},
    ),
    "dropout and plateaus": (
        "colours",
        {
            **TINY,
            "recipe": "paper-svhn",
            "settings": {"batch_size": 12, "pass_size": 5, "schedule": {"shape": "plateau", "patience": 1}},
        },
    ),
    "muon": (
        "scenes",
        {**SMALL_DETECTOR, "epochs": 6, "settings": {"batch_size": 2, "validations": 2, "frozen_stages": 4}},
    ),
    "alternating": (
        "scenes",
        {
            **SMALL_DETECTOR,
            "epochs": 1,
            "recipe": "paper",
            "settings": {
                "batch_size": 3,
                "pass_size": 3,
                "detector": {"width": 8, "proposal_width": 8, "anchors": [[16, 16]]},
            },
        },
    ),
}


class Killed(BaseException):
    """Like SIGKILL, it gives the run no chance to save."""


@pytest.fixture
def at_step(monkeypatch):
    """`at_step(5, action)` does the action once, just before the sixth step."""
    honest, actions = Trainer.train_step, {}

    def step(self, batch):
        actions.pop(self.state.steps, lambda: None)()
        return honest(self, batch)

    monkeypatch.setattr(Trainer, "train_step", step)
    return actions.__setitem__


def visible_files(folder):
    return sorted(file.name for file in folder.iterdir() if file.name != ".lock")


def throw(error):
    def action(*_):
        raise error

    return action


def stopped(at_step, step, data, **options):
    at_step(step, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(gridsight.Interrupted):
        gridsight.train(data, resume=True, **options)


@pytest.mark.parametrize("case", CASES)
def test_a_resumed_run_ends_with_the_same_bytes(case, at_step, tmp_path, request, monkeypatch):
    data, options = request.getfixturevalue(CASES[case][0]), CASES[case][1]
    options = {**options, "settings": {**options.get("settings", {}), "keep": "last"}}
    whole = gridsight.train(data, out=tmp_path / "whole", **options)
    stopped(at_step, 3, data, out=tmp_path / "parts", **options)
    at_step(11, throw(Killed))
    with pytest.raises(Killed):
        gridsight.train(data, out=tmp_path / "parts", resume=True, **options)
    loader = gridsight.training.trainer.map_ahead
    monkeypatch.setattr(
        "gridsight.training.trainer.map_ahead", lambda *given, workers: loader(*given, workers=3)
    )
    parts = gridsight.train(data, out=tmp_path / "parts", resume=True, **options)
    assert visible_files(parts.folder) == visible_files(whole.folder)
    for name in ("model.safetensors", "report-classes.csv"):
        assert filecmp.cmp(parts.folder / name, whole.folder / name, shallow=False)
    # Where the loss is read depends on the clock.
    first, second = (
        json.loads((run.folder / "run.json").read_text()) | {"losses": []} for run in (parts, whole)
    )
    assert first == second


def test_a_kill_between_the_last_checkpoint_and_its_model_loses_nothing(colours, tmp_path, monkeypatch):
    options = {**TINY, "settings": {"validations": 1}}
    whole = gridsight.train(colours, out=tmp_path / "whole", **options)
    with monkeypatch.context() as patch:
        patch.setattr(Checkpointer, "_save_model_if_best", throw(Killed))
        with pytest.raises(Killed):
            gridsight.train(colours, out=tmp_path / "parts", **options)
    parts = gridsight.train(colours, out=tmp_path / "parts", resume=True, **options)
    assert parts.model_path.read_bytes() == whole.model_path.read_bytes()
    assert gridsight.train(colours, out=parts.folder, resume=True, **options) == parts
    parts.model_path.unlink()
    with pytest.raises(gridsight.GridsightError, match=r"has finished, but model.safetensors is gone"):
        gridsight.train(colours, out=parts.folder, resume=True, **options)


def test_real_signals_and_the_command_that_is_printed(colours, tmp_path):
    whole = gridsight.train(colours, out=tmp_path / "whole", **{**TINY, "epochs": 60})
    command = ["train", str(colours), "--model", TINY["model"], "--epochs", "60", "--device", "cpu"]
    folder = tmp_path / "runs" / "colours"

    def progress():
        return earlier_run(folder, resume=True).state.steps if any(folder.glob("check*")) else 0

    for number in (signal.SIGTERM, signal.SIGKILL):
        before = progress()
        program = [sys.executable, "-m", "gridsight", *command]
        with subprocess.Popen(program, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
            while progress() == before and process.poll() is None:
                time.sleep(0.01)
            process.send_signal(signal.SIGSTOP)
            with pytest.raises(gridsight.GridsightError, match="another process is training there"):
                gridsight.train(colours, out=folder, resume=True, **TINY)
            process.send_signal(number)
            process.send_signal(signal.SIGCONT)
            said = process.stderr.read()
        if number == signal.SIGTERM:
            assert process.returncode == 143
            command = shlex.split(said.splitlines()[-1])[1:]
    assert command[-3:] == ["--out", "runs/colours", "--resume"]
    assert cli(*command, cwd=tmp_path).returncode == 0
    assert (folder / "model.safetensors").read_bytes() == whole.model_path.read_bytes()


def test_a_timed_run_goes_on_with_the_time_it_had_left(colours, at_step, tmp_path, monkeypatch):
    clock, options = [0.0], {"model": TINY["model"], "device": "cpu", "minutes": 1, "out": tmp_path}
    monkeypatch.setattr(time, "monotonic", lambda: clock.append(clock[-1] + 1e-4) or clock[-1])
    for step in range(99):
        at_step(step, lambda: clock.append(clock[-1] + 1))
    stopped(at_step, 40, colours, **options)
    assert earlier_run(tmp_path, resume=True).state.seconds_left == pytest.approx(20, abs=1)
    clock.append(1000)
    gridsight.train(colours, resume=True, **options)
    assert 1015 < clock[-1] < 1020


def test_what_has_changed_is_named(at_step, tmp_path):
    data, options = write_colours(tmp_path / "data"), {**TINY, "out": tmp_path / "run"}
    stopped(at_step, 2, data, **options)
    for change, message in [
        ({"resume": False}, "add --resume"),
        ({"seed": 1}, "seed was 0, and is now 1"),
        ({"settings": {"optimiser.rate": 1}}, "optimiser.rate was not given, and is now 1"),
    ]:
        with pytest.raises(gridsight.GridsightError, match=message):
            gridsight.train(data, **{**options, "resume": True, **change})
    moved = shutil.copytree(data, tmp_path / "moved")
    shutil.copy(data / "green" / "1.png", data / "green" / "0.png")
    with pytest.raises(gridsight.GridsightError, match="all images was 45 with digest"):
        gridsight.train(data, resume=True, **options)
    assert gridsight.train(moved, resume=True, **options).model_path.is_file()


def test_resume_finds_the_latest_run_or_says_that_there_is_none(
    colours, at_step, tmp_path, monkeypatch, caplog
):
    monkeypatch.chdir(tmp_path)
    with caplog.at_level("INFO", "gridsight"):
        assert gridsight.train(colours, resume=True, **TINY).folder == Path("runs/colours")
    assert "starts from the beginning" in caplog.text
    at_step(8, throw(Killed))
    with pytest.raises(Killed):
        gridsight.train(colours, **TINY)
    assert gridsight.train(colours, resume=True, **TINY).folder == Path("runs/colours-2")


@pytest.mark.parametrize("trouble", ["disk", "image", "memory"])
def test_trouble_ends_in_a_message_with_the_model_intact(trouble, at_step, tmp_path, monkeypatch):
    data, options = write_colours(tmp_path / "data"), {**TINY, "out": tmp_path / "run"}
    monkeypatch.setattr("gridsight.training.sampling._CACHE_BYTES", 0)

    def half_written(path, content):
        path.write_text("half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        action, message = {
            "disk": (lambda: patch.setattr(Path, "write_bytes", half_written), "No space left"),
            "image": (lambda: (data / "green").rename(tmp_path / "green"), r"green.*No such file.*--resume"),
            "memory": (
                throw(torch.OutOfMemoryError()),
                "add --set pass_size=8 and run again with --out .*run --resume",
            ),
        }[trouble]
        at_step(7, action)
        with pytest.raises(gridsight.GridsightError, match=message):
            gridsight.train(data, **options)
    if trouble == "image":
        (tmp_path / "green").rename(data / "green")
    assert visible_files(tmp_path / "run") == ["checkpoint.safetensors", "model.safetensors"]
    assert len(gridsight.load(tmp_path / "run", engine="torch").predict(data / "green" / "0.png")) == 3
    run = gridsight.train(data, resume=True, settings={"pass_size": 8}, **options)
    assert json.loads((run.folder / "run.json").read_text())["history"][-1]["steps"] == 18


def test_an_unwritable_folder_is_found_before_the_data_is_read(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(gridsight.GridsightError, match="cannot be written"):
        gridsight.train(tmp_path / "absent", out=tmp_path / "file" / "run")
