"""A graph's operators in ONNX, without its weights. Tracing is slow, so each architecture's is cached."""

import gc
import logging
import warnings
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version

import msgspec
import onnx_ir as ir
import torch
from onnx_ir.passes import common as passes
from onnxscript.optimizer import fold_constants
from torch.export import Dim, ExportedProgram

from gridsight.artifacts.export_cache import graph_code
from gridsight.artifacts.graph import Graph
from gridsight.artifacts.onnx_operators import OPSET, TRANSLATIONS
from gridsight.core.errors import GridsightError
from gridsight.core.resize import Square
from gridsight.core.threads import TORCH_LOCK
from gridsight.inference.cache import entry_named, find, optional, store

OUTPUT_NAMES = {
    "classification": ["logits", "features"],
    "detection": ["boxes", "scores", "labels", "features"],
}
_AXES = ("batch", "height", "width")
_NOT_IN_THE_OPERATORS = ("classes", "thresholds", "provenance", "normalisation", "resize", "tile")
"""The card's fields that leave a trace as it is. The weights' shapes say how many classes there are."""


def trace(graph: Graph) -> bytes:
    """A serialised ONNX model that takes the weights of `graph`, which is on the CPU, as further inputs."""
    slot = entry_named(_fingerprint(graph), graph_code()) / "trace.onnx"
    with TORCH_LOCK:  # Held first, so that a thread which has waited finds the other's work.
        with optional():
            if found := find(slot):
                return found.read_bytes()
        with quiet_exporter():
            model = _to_onnx(graph.eval())
            _weights_to_inputs(model.graph, graph.state_dict())
            _simplify(model)
        content: bytes = ir.to_proto(model).SerializeToString()
        with optional():
            store(slot, lambda path: path.write_bytes(content))
        return content


def _fingerprint(graph: Graph) -> bytes:
    card = msgspec.to_builtins(graph.card)
    settings = {field: value for field, value in card.items() if field not in _NOT_IN_THE_OPERATORS}
    shapes = {name: tuple(tensor.shape) for name, tensor in graph.state_dict().items()}
    libraries = [version(name) for name in ("torch", "onnxscript", "timm")]
    return repr((graph, settings, card["resize"].get("size"), shapes, libraries)).encode()


def _to_onnx(graph: Graph) -> ir.Model:
    try:
        program = torch.onnx.export(
            _capture(graph),
            input_names=["pixels"],
            output_names=OUTPUT_NAMES[graph.card.task],
            opset_version=OPSET,
            custom_translation_table=TRANSLATIONS,
            optimize=False,  # It would fold the weights of this moment into constants.
            verbose=False,
        )
    except Exception as error:  # Any of timm's networks may be here, and the tracer's errors share no base.
        cause = str(error.__cause__ or error).strip().split("\n")[0]
        raise GridsightError(
            f"{graph.card.architecture}: cannot be exported to ONNX ({cause}); choose another --model"
        ) from error
    assert program is not None
    onnx_graph = program.model.graph
    if graph.card.task == "classification" and graph.network.backbone.static_trace:
        _free_the_sizes(onnx_graph)
    _name_the_axes(onnx_graph)
    return program.model


def _weights_to_inputs(graph: ir.Graph, weights: Container[str]) -> None:
    for name in [name for name in graph.initializers if name in weights]:
        value = graph.initializers.pop(name)
        value.const_value = None
        graph.inputs.append(value)


def _simplify(model: ir.Model) -> None:
    """Half of a symbolic trace is repeated size arithmetic, which would slow every later pass."""
    fold_constants(model, onnx_shape_inference=True)
    ir.passes.Sequential(
        passes.RemoveUnusedNodesPass(),
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.DeduplicateInitializersPass(),
        passes.CommonSubexpressionEliminationPass(),
        passes.NameFixPass(),
        passes.ClearMetadataAndDocStringPass(),  # Each node's stack trace holds this machine's paths.
    )(model)


def _capture(graph: Graph) -> ExportedProgram:
    """With any batch, and at any size that the network allows."""

    def at(height: int, width: int, free_axes: int) -> ExportedProgram:
        example = torch.zeros((2, height, width, 3), dtype=torch.uint8)
        free = {axis: Dim.AUTO if axis else Dim.DYNAMIC for axis in range(free_axes)}
        return torch.export.export(graph, (example,), dynamic_shapes=(free,), strict=False)

    resize, backbone = graph.card.resize, graph.network.backbone
    if not isinstance(resize, Square):
        return at(256, 320, free_axes=3)
    # Larger than a crop, for which a network may have a shortcut, as VGG's fully connected layers do.
    larger = (resize.size + backbone.size_multiple, resize.size + 2 * backbone.size_multiple)
    if backbone.static_trace:  # Fixed sizes are traced several times faster.
        return at(*larger, free_axes=0)
    if not backbone.fixed_size:
        # A trace follows one branch of the network's code, which may be wrong for the size that counts most.
        with suppress(Exception):
            _require_same_outputs(program := at(*larger, free_axes=3), graph, resize.size)
            return program
    return at(resize.size, resize.size, free_axes=1)


@torch.no_grad()
def _require_same_outputs(program: ExportedProgram, graph: Graph, side: int) -> None:
    pixels = torch.randint(256, (2, side, side, 3), dtype=torch.uint8, generator=torch.Generator())
    torch.testing.assert_close(
        program.module(check_guards=False)(pixels), graph(pixels), rtol=1e-3, atol=1e-3
    )


def _free_the_sizes(classifier: ir.Graph) -> None:
    """For a graph in which no operator holds a size."""
    for node in classifier:
        for value in node.outputs:
            if not value.is_graph_output():
                value.shape = None
    classifier.inputs[0].shape = ir.Shape([*_AXES, 3])


def _name_the_axes(graph: ir.Graph) -> None:
    for value in (graph.inputs[0], *graph.outputs):
        assert value.shape is not None
        dimensions = [_AXES[0], *value.shape[1:]]
        if value.is_graph_input():
            dimensions[1:3] = [
                side if isinstance(side, int) else name
                for side, name in zip(dimensions[1:3], _AXES[1:], strict=True)
            ]
        value.shape = ir.Shape(dimensions)


@contextmanager
def quiet_exporter() -> Iterator[None]:
    """The exporter warns of its own internals, about which a user can do nothing.

    It also makes so many objects that searching them for garbage would take a fifth of its time.
    """
    names = ("torch.onnx", "torch.export", "onnxscript", "onnx_ir")
    with TORCH_LOCK:
        levels = {logger: logger.level for logger in map(logging.getLogger, names)}
        collecting = gc.isenabled()
        try:
            gc.disable()
            for logger in levels:
                logger.setLevel(logging.ERROR)
            with warnings.catch_warnings(action="ignore"):
                yield
        finally:
            for logger, level in levels.items():
                logger.setLevel(level)
            if collecting:
                gc.enable()
