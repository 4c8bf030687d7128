"""The table in docs/deployment.md: every kind of export, on every runtime that it names."""

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, numpy_helper
from PIL import Image

import gridsight
from gridsight.artifacts.export import Trace
from gridsight.artifacts.export_cache import export_bytes
from gridsight.artifacts.graph import Graph
from gridsight.artifacts.locate import locate
from gridsight.artifacts.model_file import export_content
from gridsight.artifacts.onnx_operators import OPSET, TRANSLATIONS
from gridsight.artifacts.weights import load_graph
from gridsight.core.card import Card, Category
from gridsight.core.resize import Square
from gridsight.inference.engines import openvino
from gridsight.inference.engines.unsigned import with_unsigned_activations
from gridsight.networks import build_for
from gridsight.networks.rfcn.nms import suppress
from gridsight.optimize.quantize import quantize
from tests.helpers import random_boxes

# Those that these graphs need, from the table in onnx-tensorrt's docs/operators.md for TensorRT 10.
TENSORRT_TAKES_BOOL = {
    "And",
    "Cast",
    "Concat",
    "Expand",
    "Not",
    "Or",
    "Reshape",
    "Slice",
    "Unsqueeze",
    "Where",
}
TENSORRT_OPERATORS = TENSORRT_TAKES_BOOL | set(
    """
    Abs Add AveragePool BatchNormalization Ceil Clip ConstantOfShape Conv DequantizeLinear Div Equal Erf Exp
    Floor Gather GatherElements Gemm Greater GreaterOrEqual HardSigmoid HardSwish LayerNormalization Less
    LessOrEqual Log MatMul Max MaxPool Min Mod Mul Neg NonMaxSuppression Pad Pow QuantizeLinear Range
    Reciprocal ReduceMax ReduceMean ReduceMin ReduceSum Relu Resize ScatterElements Shape Sigmoid Softmax
    Split Sqrt Squeeze Sub Tanh Tile TopK Transpose
    """.split()  # noqa: SIM905
)


def on_onnxruntime(content, inputs):
    return onnxruntime.InferenceSession(content).run(None, inputs)


def on_openvino(content, inputs):
    core = openvino._core()
    compiled = core.compile_model(core.read_model(content), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return compiled(inputs).to_tuple()


def on_opencv(content, inputs):
    network = cv2.dnn.readNetFromONNX(np.frombuffer(content, np.uint8))
    for name, value in inputs.items():
        network.setInput(value, name)
    return network.forward([output.name for output in onnx.load_from_string(content).graph.output])


every_runtime = pytest.mark.parametrize("run", [on_onnxruntime, on_openvino, on_opencv])


def tiny_graph(architecture, size):
    torch.manual_seed(0)
    card = Card(architecture=architecture, classes=(Category("a"), Category("b")), resize=Square(size, size))
    return Graph(build_for(card), card).eval()


@pytest.fixture(scope="module", params=["classifier", "detector", "classifier int8", "detector int8", "vit"])
def case(request, scenes, colours):
    """An export, a batch of a size that it was not traced at, PyTorch's outputs, and the tolerances."""
    name, _, int8 = request.param.partition(" ")
    files = sorted(colours.glob("*/0.png") if name == "classifier" else scenes.glob("val/*.jpg"))[:3]
    size = (64, 32) if name == "classifier" else (256, 224)
    pixels = np.stack([np.asarray(Image.open(file).resize(size)) for file in files])
    if name == "vit":
        graph = tiny_graph("timm/test_vit", 64)
        content = Trace(graph).filled(graph)
    else:
        stored = locate(request.getfixturevalue(name).folder)
        graph, content = load_graph(stored), export_bytes(stored)
    if int8:
        content = export_content(quantize(onnx.load_from_string(content), pixels), graph.card)
    with torch.no_grad():
        expected = [output.numpy() for output in graph(torch.from_numpy(pixels))]
    tolerance = 0.1 if int8 else 1e-3
    # In 8 bits, the last features of ImageNet's own ResNet-18 are about an eighth off on every runtime.
    return content, pixels, expected, tolerance, 0.2 if request.param == "detector int8" else tolerance


@every_runtime
def test_a_batch_gives_pytorchs_outputs(run, case):
    content, pixels, expected, tolerance, feature_tolerance = case
    outputs = run(content, {"pixels": pixels})
    assert [output.shape for output in outputs] == [output.shape for output in expected]
    assert np.std(outputs[-1] - expected[-1]) < feature_tolerance * expected[-1].std()
    if len(outputs) == 2:
        assert np.std(outputs[0] - expected[0]) < tolerance * expected[0].std()
        return
    for image in range(len(pixels)):  # Near ties may come in either order, so its best box is looked for.
        boxes, scores, labels = (output[image] for output in outputs[:3])
        box, score, label = (output[image, 0] for output in expected[:3])
        same = (np.abs(boxes - box).max(1) < 40 * tolerance) & (labels == label)
        assert score > 0.3
        assert scores[same].max() == pytest.approx(score, abs=tolerance)


def test_the_graph_keeps_the_rules_of_tensorrts_parser(case):
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(case[0])).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info)}
    assert [name for name, kind in types.items() if kind == TensorProto.UINT8] == ["pixels"]
    for node in graph.node:
        kind, inputs = node.op_type, list(node.input)
        assert kind in TENSORRT_OPERATORS
        assert "pixels" not in inputs or kind in ("Cast", "Shape")
        assert TensorProto.BOOL not in map(types.get, inputs) or kind in TENSORRT_TAKES_BOOL
        if kind.endswith("uantizeLinear"):
            assert (constants[inputs[2]].dtype, constants[inputs[2]].any()) == (np.int8, False)
            assert inputs[0] in constants or constants[inputs[1]].size == 1
        if kind.startswith("Reduce") or kind in ("Squeeze", "Unsqueeze"):
            assert all(axes in constants for axes in inputs[1:])
        if kind == "Slice":
            assert all(axes in constants for axes in inputs[3:4])
        if kind == "TopK":  # A count that depends on the image's size is the least of it and a constant.
            limits = [
                inputs[1],
                *(name for one in graph.node if inputs[1] in one.output for name in one.input),
            ]
            assert min(constants[name].item() for name in limits if name in constants) < 3840


def test_openvino_reads_what_follows_a_relu_as_unsigned_with_the_same_values(classifier, colours):
    stored = locate(classifier.folder)
    pixels = stored.card.resize.prepare(colours / "green" / "0.png").pixels
    signed = quantize(onnx.load_from_string(export_bytes(stored)), [pixels]).SerializeToString()
    unsigned = with_unsigned_activations(signed)
    assert TensorProto.UINT8 in {
        tensor.data_type for tensor in onnx.load_from_string(unsigned).graph.initializer
    }
    before, after = (on_onnxruntime(content, {"pixels": pixels[None]})[0] for content in (signed, unsigned))
    np.testing.assert_allclose(after, before, atol=0.03 * before.std())


class Suppression(torch.nn.Module):
    def forward(self, boxes, scores):
        return suppress(boxes, scores, 0.3, 0.5, 12, 6)


@pytest.fixture(scope="module")
def suppression():
    program = torch.onnx.export(
        Suppression().eval(),
        (torch.zeros(2, 20, 4), torch.zeros(2, 20)),
        dynamic_shapes=[{0: "images", 1: "count"}] * 2,
        custom_translation_table=TRANSLATIONS,
        opset_version=OPSET,
        verbose=False,
    )
    return program.model_proto.SerializeToString()


@every_runtime
@given(
    images=st.integers(1, 3),
    count=st.integers(1, 30),
    best=st.sampled_from([0.4, 0.6, 1]),
    seed=st.integers(0, 99),
)
@settings(derandomize=True, deadline=None, max_examples=15)
def test_suppression_keeps_the_same_boxes_even_of_few_or_none(run, suppression, images, count, best, seed):
    generator = torch.Generator().manual_seed(seed)
    boxes = random_boxes(images * count, 100, 100, generator).view(images, count, 4)
    scores = torch.rand(images, count, generator=generator) * best
    (kept,) = run(suppression, {"boxes": boxes.numpy(), "scores": scores.numpy()})
    np.testing.assert_array_equal(kept, Suppression()(boxes, scores))


def test_a_cached_trace_serves_other_weights_and_class_names(monkeypatch):
    Trace(tiny_graph("resnet_8_1", 32))
    monkeypatch.setattr(torch.export, "export", pytest.fail)
    card = Card(architecture="resnet_8_1", classes=(Category("c"), Category("d")), resize=Square(32, 40))
    other = Graph(build_for(card), card).eval()
    pixels = torch.randint(256, (1, 40, 48, 3), dtype=torch.uint8)
    outputs = on_onnxruntime(Trace(other).filled(other), {"pixels": pixels.numpy()})
    with torch.no_grad():
        torch.testing.assert_close(tuple(map(torch.from_numpy, outputs)), other(pixels), atol=1e-4, rtol=1e-4)


def test_a_network_that_branches_on_its_size_is_exported_for_that_size_alone(tmp_path):
    class Branching(torch.nn.Module):
        def forward(self, maps):
            return maps * 2 if maps.shape[2] > 8 else maps

    graph = tiny_graph("resnet_8_1", 32)
    graph.network.summary, graph.network.backbone.static_trace = Branching(), False
    Trace(graph).save(graph, path := tmp_path / "model.onnx")
    pixels = torch.randint(256, (32, 32, 3), dtype=torch.uint8)
    for engine in ("openvino", "onnxruntime"):
        model = gridsight.load(path, engine=engine, precision="float32")
        with torch.no_grad():
            np.testing.assert_allclose(model.features(pixels.numpy()), graph(pixels[None])[1][0], atol=1e-4)
        with pytest.raises(gridsight.GridsightError, match="takes only 32x32 pixels"):
            model.predict(pixels.numpy(), scales=[64], views="dense")


def test_a_common_shape_gets_a_form_of_its_own_which_later_loads_use_at_once(classifier, monkeypatch):
    monkeypatch.setattr(openvino, "_IMAGES_WORTH_COMPILING", 3)
    common, rare = (np.full((40, width, 3), 99, np.uint8) for width in (56, 72))
    for images in ([common, rare, common, common], [common]):
        engine = gridsight.load(classifier.folder, device="cpu", precision="float32").engine
        first, *_, last = *engine.run(images), *engine.run([common])
        assert engine._static == {engine._crop, common.shape}
        np.testing.assert_allclose(first[0], last[0], atol=1e-4)
