"""A graph as one ONNX file of standard operators, with its card in the metadata."""

import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx_ir as ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass, RemoveUnusedNodesPass
from onnxscript import FLOAT, INT64
from onnxscript import opset18 as op
from onnxscript.optimizer import fold_constants

from gridsight.artifacts.graph import Graph
from gridsight.core.files import replacing
from gridsight.core.resize import Square
from gridsight.networks.vgg import STRIDE

_BYTES_PER_SECOND = 60e6

OPSET = 18
OUTPUT_NAMES = {
    "classification": ["logits", "features"],
    "detection": ["boxes", "scores", "labels", "features"],
}


def export(graph: Graph, path: Path) -> None:
    Trace(graph).save(graph, path)


class Trace:
    """A graph's operators without its weights. Tracing is the slow part, so training does it up front."""

    def __init__(self, graph: Graph) -> None:
        """Trace on the CPU. Images may have any size; a classifier takes any batch, and a detector one."""
        started = time.monotonic()
        resize = graph.card.resize
        if isinstance(resize, Square):
            # No operator of a classifier holds a size, so it is traced at one, which is several times faster.
            # That one is larger than a crop, so that fully connected layers are traced as convolutions.
            example, free_axes = (2, resize.size + STRIDE, resize.size, 3), None
        else:
            example, free_axes = (1, 256, 320, 3), ({1: "height", 2: "width"},)
        with _exporter_hushed():
            program = torch.onnx.export(
                graph.eval(),
                (torch.zeros(example, dtype=torch.uint8),),
                input_names=["pixels"],
                output_names=OUTPUT_NAMES[graph.card.task],
                opset_version=OPSET,
                dynamic_shapes=free_axes,
                custom_translation_table={torch.ops.gridsight.suppress.default: _suppress_in_onnx},
                optimize=False,  # It would fold the weights of this moment into constants.
                verbose=False,
            )
        assert program is not None
        if free_axes is None:
            _free_the_sizes(program.model.graph)
        self._program = program
        size = sum(weights.nbytes for weights in graph.parameters())
        self.estimated_seconds_to_finish = (time.monotonic() - started) / 2 + size / _BYTES_PER_SECOND
        """To save the trace and compile it. The passes over the nodes cost about half of what tracing did."""

    def save(self, graph: Graph, path: Path) -> None:
        """Write the operators with the weights and card of `graph`. A trace can be saved once."""
        model = self._program.model
        weights = {name: tensor.cpu().contiguous() for name, tensor in graph.state_dict().items()}
        self._program.apply_weights(
            {name: weights[name] for name in model.graph.initializers if name in weights}
        )
        with _exporter_hushed():
            self._program.optimize()
            # VGG's fc6 and fc7 are too large for the default, and would stay matrices that a node reshapes.
            fold_constants(self._program.model, should_fold=lambda node: node.op_type == "Reshape")
            RemoveUnusedNodesPass()(self._program.model)
        model = self._program.model
        # The exporter notes each node's stack trace, which holds this machine's paths.
        ClearMetadataAndDocStringPass()(model)
        model.metadata_props.update(graph.card.to_metadata())
        with replacing(path) as scratch:
            self._program.save(scratch, external_data=False)


def _free_the_sizes(classifier: ir.Graph) -> None:
    widths = [output.shape[1] for output in classifier.outputs if output.shape]
    for node in classifier:
        for value in node.outputs:
            value.shape = None
    classifier.inputs[0].shape = ir.Shape(["batch", "height", "width", 3])
    for output, width in zip(classifier.outputs, widths, strict=True):
        output.shape = ir.Shape(["batch", width])


def _suppress_in_onnx(
    boxes: FLOAT, scores: FLOAT, overlap: float, floor: float, candidates: int, keep: int
) -> INT64:
    """`gridsight::suppress` for a batch of one."""

    def ints(*values: int) -> INT64:
        return op.Constant(value_ints=values)

    best_scores, best = op.TopK(scores, op.Min(op.Shape(scores, start=1), ints(candidates)))
    best = op.Reshape(best, ints(-1))
    selected = op.NonMaxSuppression(
        op.Gather(boxes, best, axis=1),
        op.Unsqueeze(best_scores, ints(1)),
        ints(keep),
        op.Constant(value_floats=[overlap]),
        op.Constant(value_floats=[floor]),
    )
    # Each selection is a row of (image, class, box).
    kept = op.Gather(best, op.Gather(selected, op.Constant(value_int=2), axis=1))
    padded = op.Concat(kept, op.Expand(ints(-1), ints(keep)), axis=0)
    return op.Reshape(op.Slice(padded, ints(0), ints(keep)), ints(1, keep))


@contextmanager
def _exporter_hushed() -> Iterator[None]:
    """The exporter warns of its own internals, about which a user can do nothing."""
    loggers = {
        logger: logger.level for logger in map(logging.getLogger, ("torch.onnx", "onnxscript", "onnx_ir"))
    }
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in loggers.items():
            logger.setLevel(level)
