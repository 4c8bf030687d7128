import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import numpy_helper

import gridsight
from gridsight.artifacts.graph import Graph
from gridsight.artifacts.locate import locate
from gridsight.artifacts.model_file import export_content
from gridsight.artifacts.weights import save_model
from gridsight.core.card import Card, Category
from gridsight.core.resize import Square
from gridsight.networks import build_for
from gridsight.optimize.quantize import quantize
from tests.helpers import python

LOGITS = """
import sys, gridsight
model = gridsight.load(sys.argv[1], precision="float32")
print(*next(model.engine.run([model.card.resize.prepare(sys.argv[2]).pixels]))[0])
"""


def float_and_int8(model, paths, folder, **options):
    plain = gridsight.export(model, folder / "plain.onnx")
    images = [gridsight.load(plain).card.resize.prepare(path).pixels for path in paths]
    int8 = quantize(onnx.load(plain), images, **options)
    (folder / "int8.onnx").write_bytes(export_content(int8, locate(plain).card))
    return plain, folder / "int8.onnx"


def convolutions(path):
    """For each, whether its weights are in 8 bits."""
    graph = onnx.load(path).graph
    restored = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    return [node.input[1] in restored for node in graph.node if node.op_type == "Conv"]


@pytest.mark.parametrize("name", ["densenet121", "resnet18"])
def test_logits_stay_close_on_both_runtimes_and_without_vnni(name, shared, tmp_path):
    photo, *others = sorted((shared / "photos" / "images").iterdir())[:13]
    plain, int8 = float_and_int8(name, others, tmp_path)
    onnx.checker.check_model(int8, full_check=True)
    assert int8.stat().st_size < 0.45 * plain.stat().st_size
    pixels = gridsight.load(plain).card.resize.prepare(photo).pixels[None]
    expected, logits = (
        onnxruntime.InferenceSession(file).run(["logits"], {"pixels": pixels})[0][0] for file in (plain, int8)
    )
    older = python("-c", LOGITS, int8, photo, ONEDNN_MAX_CPU_ISA="AVX2", GRIDSIGHT_CACHE=tmp_path / "cache")
    for ours in (logits, np.array(older.stdout.split(), float)):
        assert np.std(ours - expected) < 0.12 * expected.std()
        assert ours.argmax() == expected.argmax()


def test_no_pair_of_products_can_overflow_16_bits(classifier, colours, tmp_path):
    _, int8 = float_and_int8(classifier.folder, sorted(colours.glob("*/0.png")), tmp_path)
    weights = [numpy_helper.to_array(one) for one in onnx.load(int8).graph.initializer]
    largest = max(int(np.abs(one).max()) for one in weights if one.dtype == np.int8 and one.ndim == 4)
    assert 2**14 < 2 * 255 * largest < 2**15


def test_a_share_of_the_layers_can_stay_in_float(classifier, colours, tmp_path):
    _, int8 = float_and_int8(classifier.folder, sorted(colours.glob("*/0.png")), tmp_path, float_share=1 / 3)
    assert sorted(convolutions(int8)) == [False] * 3 + [True] * 6


@pytest.mark.parametrize("engine", ["openvino", "onnxruntime"])
def test_a_detector_keeps_its_last_layers_and_its_boxes(engine, detector, scenes, tmp_path):
    files = float_and_int8(detector.folder, sorted((scenes / "train").glob("*.jpg"))[:8], tmp_path)
    # Objectness and deltas on three levels, and the two kinds of position-sensitive map.
    assert convolutions(files[1]).count(False) == 3 * 2 + 2
    before, after = (gridsight.evaluate(file, scenes, engine=engine).metrics for file in files)
    assert after["ap50"] == pytest.approx(before["ap50"], abs=0.03)
    assert after["ap"] == pytest.approx(before["ap"], abs=0.05)


@pytest.mark.parametrize(("name", "layer"), [("test_efficientnet", "Conv"), ("test_vit", "MatMul")])
def test_timms_networks_keep_their_embeddings(name, layer, colours, tmp_path):
    card = Card(architecture=f"timm/{name}", classes=(Category("a"), Category("b")), resize=Square(48, 48))
    torch.manual_seed(0)
    save_model(Graph(build_for(card), card), model := tmp_path / "model.safetensors")
    paths = sorted(colours.glob("*/1.png"))
    plain, int8 = float_and_int8(model, paths, tmp_path)
    nodes = onnx.load(int8).graph.node
    assert sum(node.op_type == layer and node.input[1].endswith(".weights") for node in nodes) > 4
    expected = gridsight.load(model, engine="torch", precision="float32").features(paths)
    for export, most in ((plain, 1e-4), (int8, 0.15)):
        found = gridsight.load(export, precision="float32").features(paths)
        assert np.linalg.norm(found - expected) < most * np.linalg.norm(expected)
