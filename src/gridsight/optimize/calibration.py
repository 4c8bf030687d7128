"""The values that an export's inner tensors take on real images."""

import copy
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gridsight.core.arrays import Floats, Pixels
from gridsight.inference.engines.openvino import compile_in_memory

_REDUCTIONS = ("ReduceMin", "ReduceMax", "ReduceMean")


class Observed(NamedTuple):
    """(images, channels) each, over the positions of one tensor."""

    lowest: Floats
    highest: Floats
    mean: Floats

    @property
    def reach(self) -> Floats:
        return np.maximum(self.highest, -self.lowest)


def observe(
    model: onnx.ModelProto, tensors: Sequence[str], images: Iterable[Pixels], tokens: Container[str] = ()
) -> dict[str, Observed]:
    """The runtime does the reducing, so that no map has to be copied out of it.

    `tokens` are those of the `tensors` whose channels come last, after any number of axes of positions.
    """
    probed = copy.deepcopy(model)
    graph = probed.graph
    constants = {"map.positions": [2, 3], "token.positions": [0]}
    graph.initializer.extend(
        numpy_helper.from_array(np.array(value), name) for name, value in constants.items()
    )
    del graph.output[:]
    for tensor in tensors:
        inputs = [tensor, "map.positions"]
        if tensor in tokens:
            inputs = [f"{tensor}.rows", "token.positions"]
            graph.node.append(helper.make_node("Flatten", [tensor], [inputs[0]], axis=-1))
        for reduction in _REDUCTIONS:
            name = f"{tensor}.{reduction}"
            graph.node.append(helper.make_node(reduction, inputs, [name], keepdims=int(tensor in tokens)))
            graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
    run = compile_in_memory(probed.SerializeToString())
    columns = [np.stack(column) for column in zip(*map(run, images), strict=True)]
    return {tensor: Observed(*columns[3 * at : 3 * at + 3]) for at, tensor in enumerate(tensors)}
