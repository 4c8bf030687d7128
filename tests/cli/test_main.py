import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from tests.helpers import cli


def test_version():
    result = cli("--version")
    assert (result.returncode, result.stdout) == (0, f"gridsight {metadata.version('gridsight')}\n")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("buffering", [[], ["-u"]])
def test_a_full_stdout_is_one_line_and_a_failure(buffering, colours):
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, *buffering, "-m", "gridsight", "check", colours, "--json"]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert result.returncode == 2
    assert result.stderr.splitlines()[-1].startswith("error: the output cannot be written (No space left")
    assert "Traceback" not in result.stderr
