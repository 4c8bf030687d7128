"""`rfcn`, the detector in the package."""

import pytest

import gridsight
from gridsight.artifacts.slim_file import RFCN_FILE
from gridsight.core.drawing import matplotlib_file
from tests.helpers import assert_same_detections

PORTRAIT = matplotlib_file("sample_data/grace_hopper.jpg")


@pytest.fixture(scope="module")
def model():
    return gridsight.load("rfcn", engine="torch", precision="float32")


def test_it_is_small_and_finds_the_person_in_a_portrait(model):
    assert RFCN_FILE.stat().st_size < 10e6
    assert len(model.card.classes) == 20
    found = model.predict(PORTRAIT)
    assert found.labels.tolist() == ["person"]
    assert found.boxes[0].tolist() == pytest.approx([0, 20, 512, 600], abs=40)


def test_the_fast_engine_finds_the_same(model):
    ours, theirs = (one.predict(PORTRAIT, threshold=0.2) for one in (model, gridsight.load("rfcn")))
    assert_same_detections(ours, theirs, pixels=8, score=0.05, floor=0.5)
