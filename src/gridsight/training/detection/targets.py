"""A batch's objects as padded tensors, and what both stages' losses do with them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gridsight.core.arrays import Flags, Floats, Indices, Pixels
from gridsight.core.resizing import PADDING_GREY
from gridsight.networks.rfcn import boxes


class Scene(NamedTuple):
    """What the network is shown of one image, and the objects in it."""

    pixels: Pixels
    boxes: Floats
    labels: Indices
    ignored: Flags


class Objects(NamedTuple):
    """G slots for each of N images. A slot that is neither `wanted` nor `ignored` is padding."""

    boxes: Tensor
    """(N, G, 4)."""
    labels: Tensor
    """(N, G) zero-based classes."""
    wanted: Tensor
    """(N, G)."""
    ignored: Tensor
    """(N, G) crowds, `difficult` objects and slivers at a crop's edge."""

    def overlaps(self, candidates: Tensor) -> Tensor:
        """(N, G, R) IoU of each wanted object with (N, R, 4) or (R, 4) candidates; 0 for the other slots."""
        return boxes.iou(self.boxes[:, :, None], candidates[..., None, :, :]) * self.wanted[..., None]

    def hides(self, candidates: Tensor) -> Tensor:
        """(N, R) whether a candidate lies mostly in an ignored box, and so must not be called background."""
        candidates = candidates[..., None, :, :]
        inside = boxes.intersection(self.boxes[:, :, None], candidates) > boxes.area(candidates) / 2
        return (inside & self.ignored[..., None]).any(dim=1)

    def boxes_at(self, slots: Tensor) -> Tensor:
        """(N, R) slots to their (N, R, 4) boxes."""
        return boxes.gather(self.boxes, slots)


def stack_scenes(scenes: Sequence[Scene]) -> tuple[Tensor, Objects]:
    """(N, H, W, 3) pixels, with smaller scenes padded below and to the right, and their objects."""
    pixels = np.full(
        (len(scenes), *np.max([scene.pixels.shape for scene in scenes], axis=0)), PADDING_GREY, np.uint8
    )
    slots = (len(scenes), max(1, *(len(scene.labels) for scene in scenes)))
    corners, labels = np.zeros((*slots, 4), np.float32), np.zeros(slots, np.int64)
    wanted, ignored = np.zeros(slots, bool), np.zeros(slots, bool)
    for row, scene in enumerate(scenes):
        height, width, _ = scene.pixels.shape
        pixels[row, :height, :width] = scene.pixels
        used = row, slice(len(scene.labels))
        corners[used], labels[used] = scene.boxes, scene.labels
        wanted[used], ignored[used] = ~scene.ignored, scene.ignored
    return torch.from_numpy(pixels), Objects(*map(torch.from_numpy, (corners, labels, wanted, ignored)))


def box_loss(
    kind: str, deltas: Tensor, references: Tensor, truth: Tensor, *, unit: Tensor | float = 1, beta: float = 1
) -> Tensor:
    """The loss of each (..., 4) row of `deltas` from `references`. `unit` and `beta` shape smooth L1."""
    if kind == "giou":
        return 1 - boxes.generalised_iou(boxes.decode(deltas, references), truth)
    wanted = boxes.encode(truth, references)
    return F.smooth_l1_loss(deltas / unit, wanted / unit, reduction="none", beta=beta).sum(-1)


def highest(values: Tensor, count: int) -> Tensor:
    """A mask of the `count` highest values along the last axis, leaving out any that are not above 0."""
    top = values.topk(min(count, values.shape[-1]), sorted=False).indices
    return torch.zeros_like(values, dtype=torch.bool).scatter_(-1, top, True) & (values > 0)


def sample(positive: Tensor, negative: Tensor, count: int, positive_share: float) -> Tensor:
    """A mask of `count` chosen at random along the last axis, with at most that share of them positive."""
    lots = 1 + torch.rand(positive.shape, device=positive.device)
    positive = highest(lots * positive, max(1, int(count * positive_share)))
    return highest(lots * negative + 3 * positive, count)
