"""What users stored opens in every later release, with the same predictions."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import gridsight
from gridsight.artifacts.checksums import CHECKSUM_KEY
from tests.helpers import write_colours
from tests.stored.make import RUN, answer, write_detector

FORMATS = sorted(Path(__file__).parent.glob("format-*"))
every_format = pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)


def expected(folder):
    return json.loads((folder / "expected.json").read_text())


def with_header(source, target, change):
    with safe_open(source, "numpy") as file:
        ((key, text),) = (entry for entry in file.metadata().items() if entry[0] != CHECKSUM_KEY)
    save_file(load_file(source), target, {key: json.dumps(json.loads(text) | change)})
    return target


@every_format
@pytest.mark.parametrize(
    ("name", "engine"), [("finished", "torch"), ("finished", "openvino"), ("export.onnx", "auto")]
)
def test_a_classifier_predicts_as_it_did(folder, name, engine):
    top = answer(folder / name, engine=engine).to_json()["top"]
    assert top == [pytest.approx(entry, abs=1e-4) for entry in expected(folder)["classifier"]]


@every_format
@pytest.mark.parametrize("form", ["fast", "paper"])
def test_a_detector_predicts_as_it_did(folder, form, tmp_path):
    description = expected(folder)[form]
    found = answer(write_detector(description, tmp_path / "detector.safetensors"), engine="torch")
    for ours, then in zip(found.to_json()["detections"][:3], description["best"], strict=True):
        assert (ours["label"], ours["score"]) == (then["label"], pytest.approx(then["score"], abs=1e-4))
        assert ours["box"] == pytest.approx(then["box"], abs=0.05)


@every_format
@pytest.mark.usefixtures("unwarmed")
@pytest.mark.parametrize("name", ["stopped", "finished"])
def test_a_run_resumes_to_the_model_that_it_would_have_made(folder, name, tmp_path):
    data, out = (
        write_colours(tmp_path / "colours", per_class=5),
        shutil.copytree(folder / name, tmp_path / "run"),
    )
    run = gridsight.train(data, out=out, resume=True, **RUN)
    # Another processor rounds differently, and thirty steps magnify that.
    top = answer(run.folder, engine="torch").to_json()["top"]
    scores = [
        {entry["label"]: entry["score"] for entry in one} for one in (top, expected(folder)["classifier"])
    ]
    assert scores[0] == pytest.approx(scores[1], abs=0.02)


def test_a_newer_checkpoint_is_refused(colours, tmp_path):
    name = "checkpoint.safetensors"
    with_header(FORMATS[-1] / "stopped" / name, tmp_path / name, {"format": 99, "novelty": 1})
    with pytest.raises(gridsight.GridsightError, match="has format 99, newer than this release"):
        gridsight.train(colours, out=tmp_path, resume=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99}, "newer than this release"),
        ({"architecture": "densenet_999999997_999"}, "too large to build"),
        ({"architecture": "densenet_400_25"}, "does not hold a densenet_400_25"),
        ({"architecture": "__import__('os')"}, "no such model"),
        ({"resize": {"kind": "square", "size": 10**6, "short_side": 10**6}}, "<= 8192"),
        ({"resize": {"kind": "whole_image", "short_side": 32, "long_side": 32}}, "does not fit"),
    ],
)
def test_a_card_that_asks_for_the_absurd_is_refused(change, message, tmp_path):
    model = with_header(FORMATS[-1] / "finished" / "model.safetensors", tmp_path / "m.safetensors", change)
    with pytest.raises(gridsight.GridsightError, match=f"m.safetensors: .*{message}"):
        gridsight.load(model)
