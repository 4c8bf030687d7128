"""Position-sensitive region pooling and voting (the paper's equation 1), as two matrix products.

A bin's average is separable: a weight for each map row times a weight for each map column. The vote, an
average over the bins, folds into the same two sums. Only the weights depend on how a bin covers cells.
"""

import torch
from torch import Tensor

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
    boxes = torch.where((boxes.abs() < _FAR_OFF).all(-1, keepdim=True), boxes, -_FAR_OFF)
    images, _, height, width = maps.shape
    regions = boxes.shape[1]
    rows = _bin_weights(boxes[..., 1], boxes[..., 3], height, bins, stride, coverage)
    columns = _bin_weights(boxes[..., 0], boxes[..., 2], width, bins, stride, coverage)
    by_bin = maps.reshape(images, -1, bins, bins, height, width)
    by_row = by_bin.permute(0, 2, 4, 1, 3, 5).reshape(images, bins * height, -1)
    row_sums = (rows.to(maps.dtype) @ by_row).reshape(images, regions, -1, bins * width)
    votes = (row_sums * columns[:, :, None]).sum(-1) / (bins * bins)
    # The mask changes no value. OpenVINO lowers to bf16 whatever feeds only a matrix product, which would
    # shift the rows' edges by whole pixels; what also reaches an output directly stays in float32.
    return votes * (rows.sum(-1, keepdim=True) > 0)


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
