"""The operators that an export writes in its own way, so that every common runtime takes them."""

import math
from collections.abc import Callable
from typing import Any

import torch
from onnx import TensorProto
from onnxscript import FLOAT, INT64
from onnxscript import opset18 as op

import gridsight.networks.rfcn.nms  # noqa: F401  # Defines the operator.

OPSET = 18


def _ints(*values: int) -> INT64:
    return op.Constant(value_ints=values)


def _suppress(boxes: FLOAT, scores: FLOAT, overlap: float, floor: float, candidates: int, keep: int) -> INT64:
    """`gridsight::suppress`: (N, R, 4) boxes and (N, R) scores to (N, keep) indices, padded with -1."""
    images, count = op.Shape(scores, end=1), op.Min(op.Shape(scores, start=1), _ints(candidates))
    best_scores, best = op.TopK(scores, count)
    best_boxes = op.GatherElements(boxes, op.Expand(op.Unsqueeze(best, _ints(2)), _ints(1, 1, 4)), axis=1)
    selected = op.NonMaxSuppression(
        best_boxes,
        op.Unsqueeze(best_scores, _ints(1)),
        _ints(keep),
        op.Constant(value_floats=[overlap]),
        op.Constant(value_floats=[floor]),
    )
    # Each image gets `keep` more ranks, which stand for padding and which follow every real one.
    padded = op.Concat(best, op.Expand(_ints(-1), op.Concat(images, _ints(keep), axis=0)), axis=1)
    width = op.Add(count, _ints(keep))
    ranks = op.Range(op.Constant(value_int=0), op.Squeeze(width, _ints(0)), op.Constant(value_int=1))
    # A selection is a row of (image, class, rank). One for padding is added, so that there is never none.
    selected = op.Concat(selected, op.Unsqueeze(op.Concat(_ints(0, 0), count, axis=0), _ints(0)), axis=0)
    image, rank = (op.Gather(selected, op.Constant(value_int=column), axis=1) for column in (0, 2))
    # The lowest places win. Padding and survivors have their ranks, and the others a place after all those.
    places = op.Where(op.Less(ranks, count), width, ranks)
    places = op.ScatterElements(op.Tile(places, images), op.Add(op.Mul(image, width), rank), rank)
    places = op.Reshape(op.Cast(places, to=TensorProto.FLOAT), op.Concat(images, width, axis=0))
    return op.GatherElements(padded, op.TopK(op.Neg(places), _ints(keep))[1], axis=1)


def _floor_divide(dividend: Any, divisor: Any) -> Any:
    """The exporter's own compares two bool tensors, which OpenCV and TensorRT refuse."""
    if dividend.dtype.is_floating_point():
        return op.Floor(op.Div(dividend, divisor))
    return op.Div(op.Sub(dividend, op.Mod(dividend, divisor)), divisor)


def _gelu(x: FLOAT, approximate: str = "none") -> FLOAT:
    """OpenCV crashes while fusing the exporter's own, which halves before it multiplies by `x`."""

    def number(value: float) -> FLOAT:
        return op.Constant(value_float=float(value))

    if approximate == "tanh":
        cubic = op.Add(x, op.Mul(op.Pow(x, number(3)), number(0.044715)))
        sigmoidal = op.Tanh(op.Mul(cubic, number(math.sqrt(2 / math.pi))))
    else:
        sigmoidal = op.Erf(op.Div(x, number(math.sqrt(2))))
    return op.Mul(op.Mul(x, op.Add(sigmoidal, number(1))), number(0.5))


TRANSLATIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    torch.ops.gridsight.suppress.default: _suppress,
    torch.ops.aten.floor_divide.default: _floor_divide,
    torch.ops.aten.gelu.default: _gelu,
}
