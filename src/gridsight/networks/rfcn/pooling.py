"""Position-sensitive region pooling and voting (the paper's equation 1), as two matrix products.

A bin's average is separable: a weight for each map row times a weight for each map column. The vote, an
average over the bins, folds into the same two sums. Only the weights depend on how a bin covers cells.

Pooling and a 1x1 convolution are both linear, so they commute. Where the position-sensitive maps would be
many, `pool_bins` and `vote_on_bins` give the same votes without ever making them.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gridsight.core.detector import Coverage

_NARROWEST = 0.1
"""In cells: the width that an empty region is given, as in the authors' kernel."""
_FAR_OFF = 1e6


def pool_and_vote(maps: Tensor, boxes: Tensor, bins: int, stride: int, coverage: Coverage) -> Tensor:
    """Each region's mean, over its k by k bins, of that bin's own map averaged within the bin.

    `maps` is (N, D * k * k, H, W), with channel (d * k + row) * k + column. `boxes` is (N, R, 4) in pixels
    of an image `stride` times the maps' size. Returns (N, R, D). A bin off the map counts as 0, and so does
    every bin of a box that is not finite, which would otherwise spoil the gradient of the whole map.
    """
    images, _, height, width = maps.shape
    regions = boxes.shape[1]
    rows, columns = _weights(maps, boxes, bins, stride, coverage)
    by_bin = maps.reshape(images, -1, bins, bins, height, width)
    by_row = by_bin.permute(0, 2, 4, 1, 3, 5).reshape(images, bins * height, -1)
    row_sums = (rows.to(maps.dtype) @ by_row).reshape(images, regions, -1, bins * width)
    votes = (row_sums * columns[:, :, None]).sum(-1) / (bins * bins)
    # The mask changes no value. OpenVINO lowers to bf16 whatever feeds only a matrix product, which would
    # shift the rows' edges by whole pixels; what also reaches an output directly stays in float32.
    return votes * (rows.sum(-1, keepdim=True) > 0)


def pool_bins(
    features: Tensor, boxes: Tensor, bins: int, stride: int, coverage: Coverage
) -> tuple[Tensor, Tensor]:
    """Of (N, C, H, W) features: each bin's mean, (N, R, k * k * C), and whether it is on the map."""
    _, channels, height, width = features.shape
    rows, columns = _weights(features, boxes, bins, stride, coverage)
    rows, columns = rows.unflatten(2, (bins, height)), columns.unflatten(2, (bins, width))
    row_sums = rows.flatten(1, 2).to(features.dtype) @ features.permute(0, 2, 3, 1).flatten(2)
    row_sums = row_sums.unflatten(2, (width, channels)).unflatten(1, (-1, bins))
    means = columns[:, :, None].to(row_sums.dtype) @ row_sums
    return means.flatten(2), (rows.sum(-1)[..., None] * columns.sum(-1)[:, :, None]).flatten(2)


def vote_on_bins(layer: nn.Conv2d, means: Tensor, on_map: Tensor) -> Tensor:
    """From what `pool_bins` gave, the (N, R, D) that `pool_and_vote` makes of the 1x1 `layer`'s maps."""
    assert layer.bias is not None
    bins = on_map.shape[-1]
    weights, biases = layer.weight.reshape(-1, bins * layer.in_channels), layer.bias.reshape(-1, bins)
    votes = (F.linear(means, weights) + F.linear(on_map, biases)) / bins
    return votes * (on_map.sum(-1, keepdim=True) > 0)  # As above, this keeps the bins' edges in float32.


def _weights(
    maps: Tensor, boxes: Tensor, bins: int, stride: int, coverage: Coverage
) -> tuple[Tensor, Tensor]:
    """Of the rows, (N, R, k * H), and of the columns, (N, R, k * W)."""
    boxes = torch.where((boxes.abs() < _FAR_OFF).all(-1, keepdim=True), boxes, -_FAR_OFF)
    return (
        _bin_weights(boxes[..., 1], boxes[..., 3], maps.shape[2], bins, stride, coverage),
        _bin_weights(boxes[..., 0], boxes[..., 2], maps.shape[3], bins, stride, coverage),
    )


def _bin_weights(
    start: Tensor, end: Tensor, cells: int, bins: int, stride: int, coverage: Coverage
) -> Tensor:
    """Along one axis, the share of each bin's average that each cell has: (N, R) to (N, R, bins * cells)."""
    if coverage == "cells":
        # Caffe rounds to whole pixels, halves upwards, and its last pixel belongs to the box.
        start, end = (start + 0.5).floor(), (end + 0.5).floor() + 1
    start, end = start[..., None] / stride, end[..., None] / stride
    steps = torch.arange(bins + 1, dtype=start.dtype, device=start.device)
    edges = start + (end - start).clamp(min=_NARROWEST) * steps / bins
    low, high = edges[..., :-1, None], edges[..., 1:, None]
    if coverage == "cells":
        low, high = low.floor(), high.ceil()
    cell = torch.arange(cells, dtype=start.dtype, device=start.device)
    covered = (torch.minimum(high, cell + 1) - torch.maximum(low, cell)).clamp(min=0)
    return (covered / covered.sum(-1, keepdim=True).clamp(min=1e-6)).flatten(-2)
