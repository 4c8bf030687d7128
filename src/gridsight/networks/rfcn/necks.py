"""What joins a backbone to the heads: maps for the proposal network, and one map for the regions."""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from gridsight.networks.backbone import Backbone
from gridsight.networks.layers import ConvNorm, fresh_conv


class Features(NamedTuple):
    for_proposals: list[Tensor]
    """(N, proposal_channels, h, w) for each of the neck's `proposal_strides`."""
    for_regions: Tensor
    """(N, width, h, w) at the neck's `region_stride`."""


class DilatedNeck(nn.Module):
    """The paper's: proposals come from conv4, and regions from the dilated conv5 reduced by a 1x1."""

    def __init__(self, backbone: Backbone, width: int) -> None:
        super().__init__()
        self.reduce = fresh_conv(backbone.widths[-1], width)
        self.proposal_channels = backbone.widths[-2]
        self.proposal_strides = backbone.strides[-2:-1]
        self.region_stride = backbone.strides[-1]

    def forward(self, stages: list[Tensor]) -> Features:
        return Features([stages[-2]], self.reduce(stages[-1]).relu())


class PyramidNeck(nn.Module):
    """The last three stages, each merged into the next finer one. All propose; regions read the finest."""

    LEVELS = 3

    def __init__(self, backbone: Backbone, width: int) -> None:
        super().__init__()
        inputs = backbone.widths[-self.LEVELS :]
        self.laterals = nn.ModuleList(ConvNorm(channels, width, 1, relu=False) for channels in inputs)
        self.blends = nn.ModuleList(ConvNorm(width, width, 3) for _ in inputs)
        self.regions = ConvNorm(width, width, 3)
        self.proposal_channels = width
        self.proposal_strides = backbone.strides[-self.LEVELS :]
        self.region_stride = self.proposal_strides[0]

    def forward(self, stages: list[Tensor]) -> Features:
        levels: list[Tensor] = []
        for level in range(-1, -self.LEVELS - 1, -1):
            merged = self.laterals[level](stages[level])
            if levels:
                merged = merged + F.interpolate(levels[0], merged.shape[-2:])
            levels.insert(0, self.blends[level](merged))
        return Features(levels, self.regions(levels[0]))
