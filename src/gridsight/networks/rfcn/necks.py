"""What joins a backbone to the heads: maps for the proposal network, and one map for the regions.

`for_proposals` reads the first `proposal_depth` stages, and gives (N, proposal_channels, h, w) levels,
one for each of `proposal_strides`. `for_regions` gives (N, width, h, w) at `region_stride`, through the
layer `regions`.
"""

from torch import Tensor, nn
from torch.nn import functional as F

from gridsight.core.detector import DetectorSettings
from gridsight.networks.backbone import Backbone
from gridsight.networks.layers import ConvNorm, fresh_conv


class DilatedNeck(nn.Module):
    """The paper's: proposals come from one stage, and regions from the dilated conv5 reduced by a 1x1."""

    def __init__(self, backbone: Backbone, settings: DetectorSettings) -> None:
        super().__init__()
        self.regions = fresh_conv(backbone.widths[-1], settings.width)
        self.proposal_depth = len(backbone.stages) - (settings.proposal_stage == "conv4")
        self.proposal_channels = backbone.widths[self.proposal_depth - 1]
        self.proposal_strides: tuple[int, ...] = (backbone.strides[self.proposal_depth - 1],)
        self.region_stride = backbone.strides[-1]

    def for_proposals(self, stages: list[Tensor]) -> list[Tensor]:
        return [stages[self.proposal_depth - 1]]

    def for_regions(self, stages: list[Tensor], levels: list[Tensor]) -> Tensor:
        return self.regions(stages[-1]).relu()


class PyramidNeck(nn.Module):
    """The last three stages, each merged into the next finer one. All propose; regions read the finest."""

    LEVELS = 3

    def __init__(self, backbone: Backbone, settings: DetectorSettings) -> None:
        super().__init__()
        inputs, width = backbone.widths[-self.LEVELS :], settings.width
        self.laterals = nn.ModuleList(ConvNorm(channels, width, 1, relu=False) for channels in inputs)
        self.blends = nn.ModuleList(ConvNorm(width, width, 3) for _ in inputs)
        self.regions = ConvNorm(width, width, 3)
        self.proposal_depth = len(backbone.stages)
        self.proposal_channels = width
        self.proposal_strides = backbone.strides[-self.LEVELS :]
        self.region_stride = self.proposal_strides[0]

    def for_proposals(self, stages: list[Tensor]) -> list[Tensor]:
        levels: list[Tensor] = []
        for level in range(-1, -self.LEVELS - 1, -1):
            merged = self.laterals[level](stages[level])
            if levels:
                merged = merged + F.interpolate(levels[0], merged.shape[-2:])
            levels.insert(0, self.blends[level](merged))
        return levels

    def for_regions(self, stages: list[Tensor], levels: list[Tensor]) -> Tensor:
        return self.regions(levels[0])
