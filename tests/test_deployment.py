"""docs/deployment.md, run in Pythons that can import only what it says to install."""

import json
import re
import shutil
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

import gridsight
from tests.helpers import python

ROOT = Path(__file__).parents[1]
CLASSIFYING, DETECTING = re.findall(
    r"```python\n(.*?)```", (ROOT / "docs" / "deployment.md").read_text(), re.DOTALL
)


def install(names, site):
    """Links the distributions and all that they require, as pip would have installed them."""
    site.mkdir(exist_ok=True)
    for distribution in map(metadata.distribution, names):
        tops = {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}
        if new := [top for top in tops if not (site / top).exists()]:
            for top in new:
                (site / top).symlink_to(distribution.locate_file(top))
            needs = map(Requirement, distribution.requires or ())
            install(
                [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})], site
            )
    return site


def test_an_export_is_run_and_scored_without_torch(detector, scenes, tmp_path):
    names = re.findall(r"^\w.*", (ROOT / "requirements-predict.txt").read_text(), re.MULTILINE)
    site = install(names, tmp_path / "site")
    (site / "gridsight").symlink_to(gridsight.__path__[0])
    export = gridsight.export(detector.folder, tmp_path / "model.onnx")

    def bare(*arguments):
        return python(
            "-S", "-m", "gridsight", *arguments, PYTHONPATH=site, GRIDSIGHT_CACHE=tmp_path / "cache"
        )

    assert json.loads(bare("eval", export, scenes, "--json").stdout)["metrics"]["ap50"] > 0.8
    assert bare("predict", export, scenes / "val", "--draw", tmp_path / "drawn").returncode == 0
    assert bare("check", scenes).returncode == 0
    refused = bare("predict", detector.folder, scenes / "val")
    assert (refused.returncode, "only runs .onnx exports" in refused.stderr) == (2, True)


@pytest.fixture
def run_snippet(tmp_path):
    def run(code, model, image):
        gridsight.export(model, tmp_path / "model.onnx")
        shutil.copy(image, tmp_path / "photo.jpg")
        site = install(["onnxruntime", "numpy", "pillow"], tmp_path / "site")
        result = python("-S", "-c", code, cwd=tmp_path, PYTHONPATH=site)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines(), gridsight.load(model, precision="float32").predict(image)

    return run


def test_a_classifier_in_plain_onnx_runtime(run_snippet, classifier, colours):
    lines, expected = run_snippet(CLASSIFYING, classifier.folder, colours / "green" / "0.png")
    assert lines == expected.labels[:1].tolist() == ["green"]


def test_a_detector_in_plain_onnx_runtime(run_snippet, detector, scenes):
    lines, expected = run_snippet(DETECTING, detector.folder, scenes / "val" / "000.jpg")
    assert [line.split()[0] for line in lines] == expected.labels.tolist() != []
    np.testing.assert_allclose(np.array([line.split()[2:] for line in lines], float), expected.boxes, atol=3)
