"""An export's hidden layers in 8 bits, in ONNX's standard quantise and dequantise form.

The last layers, whose outputs are the result, stay in float, and so does all that follows them, which
includes a detector's box arithmetic.
"""

import copy
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

from gridsight.core.arrays import Pixels
from gridsight.optimize.calibration import Observed, observe

_LARGEST_WEIGHT = 64
"""A CPU without VNNI adds pairs of products in 16 bits. 2 * 255 * 64 fits, and 2 * 255 * 127 would not."""
_HEADROOM = 1.3
"""One channel's peak in a few images is often passed, and clipping costs more than coarser steps."""
_UNCLIPPED = 0.8
"""The share of the images whose peak a whole tensor's range covers. The rest would coarsen every step."""
_TINY = 1e-8


def quantize(model: onnx.ModelProto, images: Iterable[Pixels], float_share: float = 0) -> onnx.ModelProto:
    """Calibrated on `images`. That share of the layers, the most sensitive, is left in float."""
    model = copy.deepcopy(model)
    graph = model.graph
    layers = _hidden_layers(graph)
    tokens = {layer.input[0] for layer in layers if layer.op_type == "MatMul"}
    observed = observe(model, list(_tensors_to_quantise(graph, layers)), images, tokens)
    layers.sort(key=lambda layer: _coarseness(observed[layer.input[0]]))
    layers = layers[: round(len(layers) * (1 - float_share))]

    editor = _Editor(graph)
    for layer in layers:
        editor.quantise_weights(layer, observed[layer.input[0]])
    # Pooling can stay in 8 bits only if its input and its output have one scale.
    pooled_from = {node.output[0]: node.input[0] for node in graph.node if node.op_type == "MaxPool"}
    for tensor, per_channel in _tensors_to_quantise(graph, layers).items():
        step = _step(observed[pooled_from.get(tensor, tensor)], per_channel=per_channel)
        editor.quantise_tensor(
            tensor, step, divide=tensor not in pooled_from, multiply=tensor not in pooled_from.values()
        )
    editor.apply()
    return model


def _hidden_layers(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Those that lead to another learned layer. Grouped convolutions lose too much in 8 bits."""
    constants = {tensor.name for tensor in graph.initializer}
    leading_to_a_layer: set[str] = set()
    hidden = []
    for node in reversed(graph.node):
        leads_on = not leading_to_a_layer.isdisjoint(node.output)
        grouped = any(attribute.name == "group" and attribute.i > 1 for attribute in node.attribute)
        learned = node.op_type in ("Conv", "MatMul") and constants.issuperset(node.input[1:])
        if leads_on and learned and not grouped:
            hidden.append(node)
        if leads_on or node.op_type in ("Conv", "Gemm"):
            leading_to_a_layer.update(node.input)
    return hidden


def _tensors_to_quantise(graph: onnx.GraphProto, layers: Sequence[onnx.NodeProto]) -> dict[str, bool]:
    """For each, whether every channel gets a scale of its own."""
    pools = [node for node in graph.node if node.op_type == "MaxPool"]
    joined = {name for node in graph.node if node.op_type == "Concat" for name in node.input}
    # A dense block's maps are read only by batch norm, which absorbs a scale per channel at no cost.
    tensors = {node.output[0]: True for node in (*layers, *pools) if node.output[0] in joined}
    tensors |= {layer.input[0]: False for layer in layers}
    return tensors | {pool.input[0]: tensors[pool.output[0]] for pool in pools if pool.output[0] in tensors}


def _step(seen: Observed, *, per_channel: bool) -> NDArray[Any]:
    """Signed even after a ReLU: TensorRT has no unsigned type, and OpenCV cannot mix the two."""
    reach = (
        _HEADROOM * seen.reach.max(axis=0) if per_channel else np.quantile(seen.reach.max(axis=1), _UNCLIPPED)
    )
    return np.asarray(np.maximum(reach, _TINY) / np.iinfo(np.int8).max, np.float32)


def _coarseness(seen: Observed) -> float:
    """How far the widest channel, which sets the step for all, outreaches a typical one that is in use."""
    reach = seen.reach.mean(axis=0)
    return float(reach.max() / np.median(reach[reach > 0])) if reach.any() else 0


class _Editor:
    """Gathers new nodes, and then puts them in the graph in an order in which they can run."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        self._for_weights: list[onnx.NodeProto] = []
        self._following: dict[str, list[onnx.NodeProto]] = {}

    def quantise_weights(self, layer: onnx.NodeProto, inputs: Observed) -> None:
        name = f"{layer.output[0]}.weights"
        weights, *bias = (numpy_helper.to_array(self._constants[constant]) for constant in layer.input[1:])
        axis, others = (0, (1, 2, 3)) if layer.op_type == "Conv" else (1, (0,))
        scale = np.maximum(np.abs(weights).max(others, keepdims=True), _TINY) / _LARGEST_WEIGHT
        rounded = np.round(weights / scale)
        stored = self._constant(f"{name}.int8", rounded.astype(np.int8))
        rule = self._rule(name, scale.ravel())
        self._for_weights.append(helper.make_node("DequantizeLinear", [stored, *rule], [name], axis=axis))
        layer.input[1] = name
        if layer.op_type == "Conv":  # Rounding shifts each output's mean, which the bias can put back.
            shift = (weights - rounded * scale).sum((2, 3)) @ inputs.mean.mean(axis=0)
            layer.input[2:] = [self._constant(f"{name}.bias", sum(bias, shift))]

    def quantise_tensor(self, name: str, step: NDArray[Any], *, divide: bool, multiply: bool) -> None:
        """Round to multiples of `step`, which is one number or has one for each channel.

        Runtimes agree only on one scale per tensor, so a step per channel is a division before it and a
        multiplication after it. Both are left out around pooling, which they commute with.
        """
        rule = self._rule(name, np.float32(1) if step.ndim else step)
        steps = [("QuantizeLinear", rule), ("DequantizeLinear", rule)]
        if step.ndim and divide:
            steps.insert(0, ("Mul", [self._constant(f"{name}.inverse_steps", 1 / step.reshape(1, -1, 1, 1))]))
        if step.ndim and multiply:
            steps.append(("Mul", [self._constant(f"{name}.steps", step.reshape(1, -1, 1, 1))]))
        names = [name, *(f"{name}.{number}" for number in range(1, len(steps))), f"{name}.rounded"]
        self._following[name] = [
            helper.make_node(operator, [names[at], *constants], [names[at + 1]])
            for at, (operator, constants) in enumerate(steps)
        ]

    def apply(self) -> None:
        nodes = list(self._for_weights)
        for node in self._graph.node:
            node.input[:] = [f"{name}.rounded" if name in self._following else name for name in node.input]
            nodes += [node, *(added for name in node.output for added in self._following.get(name, ()))]
        used = {name for node in nodes for name in node.input}
        self._graph.ClearField("node")
        self._graph.ClearField("initializer")
        self._graph.node.extend(nodes)
        self._graph.initializer.extend(tensor for name, tensor in self._constants.items() if name in used)

    def _rule(self, name: str, scale: ArrayLike) -> list[str]:
        return [
            self._constant(f"{name}.scale", np.asarray(scale, np.float32)),
            self._constant(f"{name}.zero", np.zeros(np.shape(scale), np.int8)),
        ]

    def _constant(self, name: str, values: NDArray[Any]) -> str:
        self._constants[name] = numpy_helper.from_array(values, name)
        return name
