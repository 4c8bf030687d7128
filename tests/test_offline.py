"""With weights cached, no command attempts a connection. Reporters fail silently, hence the tracer."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest
from huggingface_hub import constants

from gridsight.artifacts.locate import locate

pytestmark = pytest.mark.skipif(
    not (shutil.which("strace") and shutil.which("unshare")), reason="needs Linux, with strace and unshare"
)


def connections(commands, home):
    """The internet sockets that Python opened, in a namespace with no route out and a bare environment."""
    script = " && ".join(shlex.join([sys.executable, *map(str, command)]) for command in commands)
    tracer = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=%network", "--output", home / "calls"]
    result = subprocess.run(
        ["unshare", "--map-root-user", "--net", *tracer, "sh", "-c", script],
        env={"PATH": "/usr/bin:/bin", "HOME": home, "HF_HUB_CACHE": constants.HF_HUB_CACHE},
        cwd=home,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return re.findall(r"(?:connect|sendto|sendm?msg)\(.*AF_INET.*", (home / "calls").read_text())


def test_the_tracer_sees_an_attempt_that_fails_silently(tmp_path):
    attempt = "import socket; socket.socket().connect_ex(('127.0.0.1', 9))"
    assert len(connections([["-c", attempt]], tmp_path)) == 1


def test_no_command_attempts_a_connection(colours, tmp_path):
    for name in ("densenet121", "resnet18"):
        locate(name)
    image = colours / "green" / "0.png"
    commands = [
        ["models"],
        ["check", colours],
        ["train", colours, "--model", "resnet18", "--size", 32, "--epochs", 1, "--out", "run"],
        ["eval", "run", colours, "--engine", "onnxruntime", "--report", "scores.html"],
        ["export", "run", "--out", "run.onnx"],
        ["predict", "run.onnx", image, "--draw", "drawn"],
        ["optimize", "run", colours, "--out", "fast.onnx", "--minutes", 0.2],
        ["explain", "densenet121", "--out", "reuse.png"],
    ]
    demo = ["-c", "import gridsight; gridsight.demo(minutes=0.1)"]
    assert connections([*(["-m", "gridsight", *command] for command in commands), demo], tmp_path) == []
