"""Box arithmetic. A box is corners x1, y1, x2, y2 on the last axis, in float32 pixels; the rest broadcast."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

# An untrained network can ask for any size; this keeps exp() finite.
_LARGEST_LOG_RATIO = math.log(1000 / 16)
_TINY = 1e-6

DELTA_SCALE = (0.1, 0.1, 0.2, 0.2)
"""The box maps' deltas are in these units, which gives their targets about unit variance."""
EDGE_REACH = 0.5
"""The furthest that a distribution can move an edge, either way, as a share of the box's width or height."""


def constant(values: Sequence[object], device: torch.device) -> Tensor:
    """A small tensor on `device`, made without waiting for a CUDA device's earlier work.

    CUDA has read the host's memory when the copy returns. MPS reads it later, when it may have been freed.
    """
    return torch.tensor(values, device="cpu").to(device, non_blocking=device.type == "cuda")


def centres_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """(..., 4) to (..., 2) centres and (..., 2) widths and heights."""
    start, end = boxes[..., :2], boxes[..., 2:]
    return (start + end) / 2, end - start


def from_centres(centres: Tensor, sizes: Tensor) -> Tensor:
    half = sizes / 2
    return torch.cat((centres - half, centres + half), dim=-1)


def encode(boxes: Tensor, references: Tensor) -> Tensor:
    """R-CNN's deltas from `references` to `boxes`: centre shift over size, and log size ratio."""
    centres, sizes = centres_and_sizes(boxes)
    reference_centres, reference_sizes = centres_and_sizes(references)
    reference_sizes = reference_sizes.clamp(min=_TINY)
    shift = (centres - reference_centres) / reference_sizes
    return torch.cat((shift, (sizes.clamp(min=_TINY) / reference_sizes).log()), dim=-1)


def decode(deltas: Tensor, references: Tensor) -> Tensor:
    """The inverse of `encode`."""
    centres, sizes = centres_and_sizes(references)
    ratios = deltas[..., 2:].clamp(max=_LARGEST_LOG_RATIO).exp()
    return from_centres(centres + deltas[..., :2] * sizes, sizes * ratios)


def encode_edges(boxes: Tensor, references: Tensor, bins: int) -> Tensor:
    """(..., 4, bins) each edge's offset from its reference, shared between the two nearest bins."""
    _, sizes = centres_and_sizes(references)
    offsets = (boxes - references) / torch.cat((sizes, sizes), dim=-1).clamp(min=1)
    distances = offsets.clamp(-EDGE_REACH, EDGE_REACH)[..., None] - _edge_offsets(bins, boxes.device)
    return (1 - distances.abs() * (bins - 1) / (2 * EDGE_REACH)).clamp(min=0)


def decode_edges(distributions: Tensor, references: Tensor) -> Tensor:
    """The inverse of `encode_edges`: each edge moves by its expected offset."""
    _, sizes = centres_and_sizes(references)
    offsets = (distributions * _edge_offsets(distributions.shape[-1], references.device)).sum(-1)
    return references + offsets * torch.cat((sizes, sizes), dim=-1)


def _edge_offsets(bins: int, device: torch.device) -> Tensor:
    return constant([EDGE_REACH * (2 * at / (bins - 1) - 1) for at in range(bins)], device)


def enlarge(boxes: Tensor, share: float) -> Tensor:
    """Each side moved outwards by that share of the width or height."""
    centres, sizes = centres_and_sizes(boxes)
    return from_centres(centres, sizes * (1 + 2 * share)) if share else boxes


def clip(boxes: Tensor, height: int, width: int) -> Tensor:
    xs, ys = boxes[..., 0::2].clamp(0, width), boxes[..., 1::2].clamp(0, height)
    return torch.stack((xs, ys), dim=-1).flatten(-2)


def gather(boxes: Tensor, rows: Tensor) -> Tensor:
    """Of each image's (N, R, 4) boxes, those at its (N, K) `rows`: (N, K, 4)."""
    return boxes.gather(1, rows[..., None].expand(-1, -1, 4))


def area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def intersection(first: Tensor, second: Tensor) -> Tensor:
    # An axis at a time: broadcasting over a last axis of two is several times slower.
    width = torch.minimum(first[..., 2], second[..., 2]) - torch.maximum(first[..., 0], second[..., 0])
    height = torch.minimum(first[..., 3], second[..., 3]) - torch.maximum(first[..., 1], second[..., 1])
    return width.clamp(min=0) * height.clamp(min=0)


def iou(first: Tensor, second: Tensor) -> Tensor:
    shared = intersection(first, second)
    return shared / (area(first) + area(second) - shared + _TINY)


def generalised_iou(first: Tensor, second: Tensor) -> Tensor:
    """IoU less the empty share of the enclosing box, so that disjoint boxes still have a gradient."""
    shared = intersection(first, second)
    union = area(first) + area(second) - shared + _TINY
    hull = torch.maximum(first[..., 2:], second[..., 2:]) - torch.minimum(first[..., :2], second[..., :2])
    return shared / union - 1 + union / (hull[..., 0] * hull[..., 1] + _TINY)
