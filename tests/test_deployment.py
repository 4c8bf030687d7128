"""docs/deployment.md, run in Pythons that can import only what it says to install."""

import json
import re
import shutil
from importlib import metadata
from pathlib import Path

import msgspec
import numpy as np
import pytest
from packaging.requirements import Requirement
from PIL import Image, ImageOps

import gridsight
from gridsight.core.resize import Square, WholeImage
from tests.helpers import python

ROOT = Path(__file__).parents[1]
PREPARING, CLASSIFYING, DETECTING, IN_OPENCV = re.findall(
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
        result = python("-S", "-c", PREPARING + code, cwd=tmp_path, PYTHONPATH=site)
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


@pytest.mark.parametrize("deep", [False, True])
@pytest.mark.parametrize("fit", ["crop", "pad", "stretch", "whole"])
def test_the_snippet_prepares_the_pixels_that_gridsight_does(fit, deep, tmp_path):
    random, levels = np.random.default_rng(0), (900.0, 3000.0) if deep else None
    resize = WholeImage(64, 100) if fit == "whole" else Square(48, 55, "bicubic", fit)
    resize = msgspec.structs.replace(resize, intensity_range=levels)
    names = {"np": np, "Image": Image, "ImageOps": ImageOps, "card": {"resize": msgspec.to_builtins(resize)}}
    exec(PREPARING[PREPARING.index("def prepare") :], names)
    for shape in random.integers(30, 150, (5, 2)):
        samples = (
            random.integers(4096, size=shape, dtype=np.uint16)
            if deep
            else random.integers(256, size=(*shape, 3), dtype=np.uint8)
        )
        Image.fromarray(samples).save(path := tmp_path / "image.png")
        (pixels,), size = names["prepare"](path)
        np.testing.assert_array_equal(pixels, resize.prepare(path).pixels)
        assert size == resize.prepare(path).size


def test_a_classifier_in_opencv(classifier, colours, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gridsight.export(classifier.folder, "model.onnx")
    shutil.copy(colours / "green" / "0.png", "photo.jpg")
    exec(PREPARING + CLASSIFYING + IN_OPENCV, names := {})
    np.testing.assert_allclose(names["outputs"][0], names["logits"], atol=1e-3)
