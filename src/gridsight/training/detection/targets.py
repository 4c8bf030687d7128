"""A batch's objects as padded tensors, and what both stages' losses do with them."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from gridsight.networks.rfcn import boxes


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
