"""The benchmarks take too long to run here, so this checks what they stand on."""

import ast
import importlib
import subprocess
from pathlib import Path

import pytest

from tests.helpers import python

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.mark.parametrize("script", sorted(BENCHMARKS.rglob("*.py")), ids=lambda path: path.name)
def test_what_a_script_imports_from_gridsight_exists(script):
    for node in ast.walk(ast.parse(script.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("gridsight"):
            exec(ast.unparse(node), {})


@pytest.fixture
def public_data(tmp_path, monkeypatch):
    """The module, with a local repository in place of GitHub's. Its pinned commit is not its newest."""
    origin = tmp_path / "github" / "Shenggan" / "BCCD_Dataset.git"
    (origin / "BCCD").mkdir(parents=True)
    (config := tmp_path / "gitconfig").write_text(
        f'[url "{origin.parents[1].as_uri()}"]\ninsteadOf = https://github.com\n'
        "[user]\nname = test\nemail = test@example.com\n[uploadpack]\nallowAnySHA1InWant = true\n"
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(config))
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")

    def git(*words):
        return subprocess.check_output(["git", "-C", origin, *words], text=True).strip()

    git("init", "--quiet")
    for text in ("pinned", "newer"):
        for name in ("BCCD/a.xml", "BCCD/labels.cache", "LICENSE", "script.py"):
            (origin / name).write_text(text)
        git("add", ".")
        git("commit", "--message", text)
    monkeypatch.syspath_prepend(BENCHMARKS)
    module = importlib.import_module("public_data")
    monkeypatch.setattr(module, "DATA", tmp_path / "data")
    monkeypatch.setitem(module.COMMITS, "Shenggan/BCCD_Dataset", git("rev-parse", "HEAD~"))
    return module


def test_a_dataset_comes_from_its_pinned_commit_once(public_data):
    folder = public_data.public("bccd")
    assert {path.name: path.read_text() for path in folder.iterdir()} == {
        "a.xml": "pinned",
        "LICENSE": "pinned",
    }
    (folder / "a.xml").write_text("mine")
    assert (public_data.public("bccd") / "a.xml").read_text() == "mine"
    with pytest.raises(SystemExit, match="set GRIDSIGHT_DATA"):
        public_data.public("safety")
    assert list(public_data.DATA.iterdir()) == [folder]


def test_avx2_reaches_a_library_that_was_loaded_before_the_option_was_read(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import sys; sys.path.insert(0, sys.argv[1]); import numpy, harness\n"
        "harness.argument_parser('').parse_known_args()\n"
        "print(numpy._core._multiarray_umath.__cpu_features__.get('AVX512_ICL'), harness.processor())"
    )
    (line,) = python(script, BENCHMARKS, "--avx2").stdout.splitlines()
    assert (line.split()[0], line.endswith("limited to AVX2")) == ("False", True)
