import numpy as np
import onnx
import pytest
import torch
from PIL import Image

import gridsight
from gridsight.artifacts.export import export
from gridsight.artifacts.graph import Graph
from gridsight.artifacts.locate import locate
from gridsight.core.card import Card, Category
from gridsight.core.detector import DetectorSettings
from gridsight.core.resize import WholeImage
from gridsight.networks import build
from tests.helpers import assert_same_detections

ENGINES = ["openvino", "onnxruntime"]


@pytest.fixture(scope="module")
def exported(detector, tmp_path_factory):
    return gridsight.export(detector.folder, tmp_path_factory.mktemp("export") / "detector.onnx")


@pytest.fixture(scope="module")
def reference(detector):
    return gridsight.load(detector.folder, engine="torch", precision="float32", device="cpu")


def test_an_export_is_one_valid_file_of_standard_operators_with_its_card(exported, detector):
    model = onnx.load(exported)
    onnx.checker.check_model(model)
    assert {node.domain for node in model.graph.node} == {""}
    assert not model.functions
    assert list(exported.parent.iterdir()) == [exported]
    assert locate(exported).card == locate(detector.folder).card


def test_neither_file_holds_a_path_of_this_machine(exported, detector, scenes):
    for file in (exported, detector.model_path):
        for path in (str(scenes.parent), gridsight.__path__[0], "site-packages"):
            assert path.encode() not in file.read_bytes()


@pytest.mark.parametrize("engine", ENGINES)
def test_engines_give_pytorchs_boxes_at_any_size(engine, exported, reference, scenes):
    scene = Image.open(scenes / "val" / "000.jpg")
    wide = Image.fromarray(np.tile(scene, (1, 2, 1)))
    images = [scene, wide, scene.transpose(Image.Transpose.ROTATE_90)]
    model = gridsight.load(exported, engine=engine, precision="float32")
    for ours, expected in zip(
        model.predict(images, threshold=0), reference.predict(images, threshold=0), strict=True
    ):
        assert (expected.scores > 0.3).any()
        assert_same_detections(ours, expected, pixels=0.05, score=1e-3)


@pytest.mark.parametrize("engine", ENGINES)
def test_an_image_with_nothing_in_it(engine, exported, reference):
    blank = Image.new("RGB", (500, 300), (70, 70, 70))
    model = gridsight.load(exported, engine=engine, precision="float32")
    assert model.predict(blank).boxes.shape == reference.predict(blank).boxes.shape == (0, 4)
    assert_same_detections(
        *(m.predict(blank, threshold=0) for m in (model, reference)), pixels=0.05, score=1e-3
    )


def test_the_default_precision_keeps_boxes_in_place_far_from_the_origin(exported, reference, scenes):
    """bf16 would round coordinates this large to 8 pixels."""
    scene = reference.card.resize.prepare(scenes / "val" / "000.jpg").pixels
    pixels = np.pad(scene, ((1600, 0), (0, 0), (0, 0)), mode="edge")
    ((boxes, scores, *_),) = gridsight.load(exported).engine.run([pixels])
    ((expected, expected_scores, *_),) = reference.engine.run([pixels])
    sure = expected[(expected_scores > 0.5) & (expected[:, 1] > 1600)]
    assert len(sure)
    assert np.median(np.abs(sure[:, None] - boxes[scores > 0]).max(axis=2).min(axis=1)) < 0.5


def test_the_papers_form_exports_too(tmp_path):
    torch.manual_seed(0)
    settings = DetectorSettings(width=32, proposals=50)
    card = Card(
        architecture="rfcn_resnet18",
        detector=settings,
        classes=(Category("a"), Category("b")),
        thresholds=(0.5, 0.5),
        resize=WholeImage(600, 1000, multiple=1),
    )
    graph = Graph(build(card.architecture, 2, detector=settings), card)
    export(graph, tmp_path / "paper.onnx")
    pixels = np.random.default_rng(0).integers(256, size=(333, 517, 3), dtype=np.uint8)
    with torch.no_grad():
        expected = graph(torch.from_numpy(pixels)[None])
    for engine in ENGINES:
        (outputs,) = gridsight.load(tmp_path / "paper.onnx", engine=engine, precision="float32").engine.run(
            [pixels]
        )
        for ours, theirs in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(ours[:5], theirs[0, :5], atol=0.01)


def test_an_export_replaces_only_an_earlier_one_as_it_was_left(classifier, tmp_path):
    for _ in range(2):
        path = gridsight.export(classifier.folder, tmp_path / "model.onnx")
    theirs = onnx.load(path)
    del theirs.metadata_props[:]
    for content in (b"notes", theirs.SerializeToString()):
        path.write_bytes(content)
        with pytest.raises(gridsight.GridsightError, match="is not replaced"):
            gridsight.export(classifier.folder, path)
        assert path.read_bytes() == content
