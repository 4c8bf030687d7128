"""A graph as one ONNX file of standard operators, with its card in the metadata."""

from pathlib import Path

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import ClearMetadataAndDocStringPass, RemoveUnusedNodesPass
from onnxscript.optimizer import fold_constants, optimize

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.model_file import export_content
from gridsight.artifacts.tracing import quiet_exporter, trace
from gridsight.core.files import replacing

_SECONDS_PER_NODE = 0.004
_BYTES_PER_SECOND = 60e6


def export(graph: Graph, path: Path) -> None:
    Trace(graph).save(graph, path)


class Trace:
    """A graph's operators without its weights. Tracing is the slow part, so training does it up front."""

    def __init__(self, graph: Graph) -> None:
        """`graph` is on the CPU. The export takes any batch, and any size that the network allows."""
        self._operators = onnx.ModelProto.FromString(trace(graph))
        size = sum(weights.nbytes for weights in graph.parameters())
        self.estimated_seconds_to_finish = (
            len(self._operators.graph.node) * _SECONDS_PER_NODE + size / _BYTES_PER_SECOND
        )
        """To fill in the weights and compile the result."""

    def save(self, graph: Graph, path: Path) -> None:
        content = self.filled(graph)
        with replacing(path) as scratch:
            scratch.write_bytes(content)

    def filled(self, graph: Graph) -> bytes:
        """The export's content: the operators with the weights and the card of `graph`."""
        model, weights = ir.from_proto(self._operators), graph.state_dict()
        while len(model.graph.inputs) > 1:
            value = model.graph.inputs.pop()
            value.const_value = ir.tensor(
                weights[str(value.name)].cpu().contiguous().numpy(), name=value.name
            )
            model.graph.register_initializer(value)
        with quiet_exporter():
            optimize(model, num_iterations=1)
            # VGG's fc6 and fc7 are too large for the default, and would stay matrices that a node reshapes.
            fold_constants(model, should_fold=lambda node: node.op_type == "Reshape")
            RemoveUnusedNodesPass()(model)
            ClearMetadataAndDocStringPass()(model)
        return export_content(ir.to_proto(model), graph.card)
