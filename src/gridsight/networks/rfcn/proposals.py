"""The region proposal network of Faster R-CNN, which R-FCN shares its backbone with."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gridsight.core.detector import DetectorSettings
from gridsight.networks.layers import fresh_conv
from gridsight.networks.rfcn import boxes


class AnchorScores(NamedTuple):
    """The verdict on each of A anchors, ordered by map, row, column and shape."""

    anchors: Tensor
    """(A, 4) boxes in pixels."""
    logits: Tensor
    """(N, A) objectness."""
    deltas: Tensor
    """(N, A, 4) from each anchor to its object."""


class ProposalNetwork(nn.Module):
    def __init__(self, inputs: int, strides: Sequence[int], settings: DetectorSettings) -> None:
        super().__init__()
        self.strides = tuple(strides)
        self.shapes = settings.anchors
        self.hidden = fresh_conv(inputs, settings.proposal_width, 3)
        # One logit does the work of the paper's two-way softmax.
        self.objectness = fresh_conv(settings.proposal_width, len(self.shapes))
        self.deltas = fresh_conv(settings.proposal_width, 4 * len(self.shapes))
        assert self.objectness.bias is not None
        nn.init.constant_(self.objectness.bias, math.log(settings.object_prior / (1 - settings.object_prior)))

    def forward(self, levels: list[Tensor]) -> AnchorScores:
        """Score every anchor on (N, inputs, h, w) maps, one for each of `strides`."""
        anchors, logits, deltas = [], [], []
        for maps, stride in zip(levels, self.strides, strict=True):
            hidden = self.hidden(maps).relu_()
            anchors.append(self._anchors(maps, stride))
            logits.append(self.objectness(hidden).permute(0, 2, 3, 1).flatten(1))
            deltas.append(self.deltas(hidden).permute(0, 2, 3, 1).reshape(maps.shape[0], -1, 4))
        return AnchorScores(torch.cat(anchors), torch.cat(logits, 1).float(), torch.cat(deltas, 1).float())

    def _anchors(self, maps: Tensor, stride: int) -> Tensor:
        """Every shape, centred on every cell."""
        ys, xs = (torch.arange(cells, device=maps.device) + 0.5 for cells in maps.shape[-2:])
        centres = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), dim=-1).reshape(-1, 1, 2) * stride
        sizes = boxes.constant(self.shapes, maps.device) * (stride / self.strides[0])
        return boxes.from_centres(centres, sizes).reshape(-1, 4)
