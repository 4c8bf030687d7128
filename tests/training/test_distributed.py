"""Every rank here is a real process."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import gridsight
from gridsight.training.checkpoint import earlier_run
from gridsight.training.distributed import launch
from tests.helpers import write_colours

pytestmark = pytest.mark.usefixtures("unwarmed")

PLAIN_SGD = {"name": "sgd", "rate": 0.1, "momentum": 0, "weight_decay": 0, "clip": 0}
"""A step then moves each weight by its gradient, so equal weights mean equal gradients."""


def assert_same_weights(first, second, tolerance):
    torch.testing.assert_close(
        load_file(first.model_path), load_file(second.model_path), atol=tolerance, rtol=0
    )


def test_ranks_and_passes_give_the_gradients_of_the_joined_batch(tmp_path):
    """Three images to validate on, among four ranks, leave one with none."""
    data = write_colours(tmp_path / "data", per_class=4)

    def trained(name, devices=1, **more):
        settings = {
            "batch_size": 9,
            "frozen_norm": "statistics",
            "frozen_stages": 1,
            "unfreezing": 0.4,
            "keep": "last",
            "optimiser": PLAIN_SGD,
            "schedule.warmup": 0,
            **more,
        }
        options = {"model": "densenet_bc_10_4", "epochs": 2, "device": "cpu", "precision": "float32"}
        return gridsight.train(data, settings=settings, devices=devices, out=tmp_path / name, **options)

    whole = trained("whole")
    for run in (trained("passes", pass_size=2), trained("two", 2, pass_size=3), trained("four", 4)):
        assert_same_weights(run, whole, 1e-6)
        assert run.validation.per_class == whole.validation.per_class
    assert whole.validation.images == 3
    with pytest.raises(AssertionError):
        assert_same_weights(trained("other", batch_size=8), whole, 1e-4)


def test_two_ranks_alternate_through_a_detectors_steps_as_one_process_does(scenes, tmp_path):
    settings = {
        "batch_size": 8,
        "pass_size": 4,
        "validations": 1,
        "detector": {"width": 8, "proposal_width": 8, "anchors": [[16, 16]]},
    }
    options = {"recipe": "paper", "size": 64, "epochs": 1, "settings": settings, "precision": "float32"}
    one, two = (
        gridsight.train(scenes, devices=n, device="cpu", out=tmp_path / str(n), **options) for n in (1, 2)
    )
    assert_same_weights(two, one, 1e-5)


@pytest.mark.skipif(sys.platform != "linux", reason="finds the ranks in /proc")
def test_torchrun_restarts_a_timed_run_whose_rank_was_killed(colours, tmp_path):
    launch = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--max-restarts", "1"]
    launch += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    train = ["train", colours, "--model", "densenet_bc_10_4", "--minutes", "0.4", "--device", "cpu"]
    command = [sys.executable, *launch, "-m", "gridsight", *train, "--out", tmp_path, "--resume", "--json"]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment
    ) as agent:
        while not (tmp_path / "checkpoint.safetensors").exists() and agent.poll() is None:
            time.sleep(0.02)
        threads = Path(f"/proc/{agent.pid}/task").iterdir()
        ranks = [int(pid) for thread in threads for pid in (thread / "children").read_text().split()]
        os.kill(max(ranks), signal.SIGKILL)
        printed, said = agent.communicate()
    assert agent.returncode == 0, said
    assert said.count("Resuming densenet_bc_10_4 from step") == 1
    assert json.loads(printed)["images"] == earlier_run(tmp_path, resume=True).validation.images == 5


@pytest.fixture
def two_machines():
    """Two network namespaces of this test's own, joined only to each other. Yields their names."""
    names = [f"gridsight-{os.getpid()}-{number}" for number in range(2)]

    def ip(arguments):
        return subprocess.run(["ip", *arguments.split()], capture_output=True, check=False).returncode

    try:
        if not shutil.which("ip") or any(ip(f"netns add {name}") for name in names):
            pytest.skip("needs iproute2, and the right to make network namespaces")
        assert not ip(f"link add eth0 netns {names[0]} type veth peer name eth0 netns {names[1]}")
        for host, name in enumerate(names, start=1):
            for command in (f"address add 192.0.2.{host}/24 dev eth0", "link set eth0 up", "link set lo up"):
                assert not ip(f"-n {name} {command}")
        yield names
    finally:
        for name in names * bool(shutil.which("ip")):
            ip(f"netns delete {name}")


def test_the_documented_command_trains_on_two_machines(two_machines, colours, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "long-runs.md").read_text("utf-8")
    (command,) = re.findall(r"^torchrun (.*?)\n```", page, re.DOTALL | re.MULTILINE)
    smaller = {"node 4": "node 1", "HOST-0": "192.0.2.1", "100": "3 --model densenet_7_4 --json", "\\": ""}
    for written, meant in smaller.items():
        command = command.replace(written, meant)
    machines = []
    for rank, name in enumerate(two_machines):
        shutil.copytree(colours, tmp_path / name / "DATA")
        words = command.replace("--node-rank 0", f"--node-rank {rank}").split()
        program = ["ip", "netns", "exec", name, sys.executable, "-m", "torch.distributed.run", *words]
        machines.append(subprocess.Popen(program, cwd=tmp_path / name, stdout=subprocess.PIPE, text=True))
    try:
        printed = [machine.communicate(timeout=150)[0] for machine in machines]
    finally:
        for machine in machines:
            machine.terminate()
    assert [machine.returncode for machine in machines] == [0, 0]
    assert (json.loads(printed[0])["split"], printed[1]) == ("val", "")
    assert [(tmp_path / name / "runs").exists() for name in two_machines] == [True, False]


@pytest.mark.gpu
def test_gpus_share_a_batch(colours, tmp_path):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two CUDA devices")
    assert (
        gridsight.train(colours, model="densenet_bc_10_4", epochs=40, devices=2, out=tmp_path).metrics["top1"]
        == 1
    )


def test_a_rank_that_cannot_start_is_reported_at_once():
    with pytest.raises(gridsight.GridsightError, match="No module named absent"), launch(2, "absent", b""):
        pytest.fail("the team met")
