"""What joins a backbone to the heads: maps for the proposal network, and one map for the regions."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gridsight.core.detector import DetectorSettings
from gridsight.core.errors import GridsightError
from gridsight.networks.backbone import Backbone
from gridsight.networks.layers import ConvNorm, fresh_conv


class Neck(nn.Module):
    regions: nn.Module
    """The layers that only `for_regions` runs."""
    proposal_depth: int
    """How many of the backbone's stages `for_proposals` needs."""
    proposal_channels: int
    proposal_strides: tuple[int, ...]
    region_stride: int

    @classmethod
    def read(cls, backbone: Backbone, images: Tensor, depth: int | None = None) -> list[Tensor]:
        """The `stages` that the other two methods take. No weight of the neck has touched them."""
        return backbone(images, depth)

    def for_proposals(self, stages: list[Tensor], images: Tensor) -> list[Tensor]:
        """(N, proposal_channels, h, w) levels, one for each of `proposal_strides`."""
        raise NotImplementedError

    def for_regions(self, stages: list[Tensor], levels: list[Tensor]) -> Tensor:
        """(N, width, h, w) at `region_stride`."""
        return self.regions(levels[0])


class DilatedNeck(Neck):
    """The paper's: proposals come from one stage, and regions from the dilated conv5 reduced by a 1x1."""

    def __init__(self, backbone: Backbone, settings: DetectorSettings) -> None:
        super().__init__()
        self.regions = fresh_conv(backbone.widths[-1], settings.width)
        self.proposal_depth = len(backbone.stages) - (settings.proposal_stage == "conv4")
        self.proposal_channels = backbone.widths[self.proposal_depth - 1]
        self.proposal_strides = (backbone.strides[self.proposal_depth - 1],)
        self.region_stride = backbone.strides[-1]

    def for_proposals(self, stages: list[Tensor], images: Tensor) -> list[Tensor]:
        return [stages[self.proposal_depth - 1]]

    def for_regions(self, stages: list[Tensor], levels: list[Tensor]) -> Tensor:
        return self.regions(stages[-1]).relu()


class PyramidNeck(Neck):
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

    def for_proposals(self, stages: list[Tensor], images: Tensor) -> list[Tensor]:
        levels: list[Tensor] = []
        for level in range(-1, -self.LEVELS - 1, -1):
            merged = self.laterals[level](stages[level])
            if levels:
                merged = merged + F.interpolate(levels[0], merged.shape[-2:])
            levels.insert(0, self.blends[level](merged))
        return levels


class TransformerNeck(Neck):
    """A pyramid from a vision transformer, whose maps all have one stride.

    The transformer sees the image resized so that a patch covers 16 pixels. Four of its blocks are joined at
    that stride, and convolutions make the coarser level. A small stem adds the pixels' detail to the finer
    one. Norms are per position: a step may have one image, whose own mean batch norm would take away.
    """

    BLOCKS, STRIDE = 4, 16

    def __init__(self, backbone: Backbone, settings: DetectorSettings) -> None:
        super().__init__()
        if not is_transformer(backbone):
            raise GridsightError("detector.neck: `transformer` needs a vision transformer; choose `pyramid`")
        width = settings.width
        self.lateral = nn.Conv2d(self.BLOCKS * backbone.widths[-1], width, 1)
        self.coarse = nn.Sequential(
            LayerNorm2d(width), nn.Conv2d(width, width, 3, 2, 1), Residual(width), Residual(width, dilation=2)
        )
        self.middle = Residual(width)
        self.stem = nn.Sequential(
            *(nn.Conv2d(3, 32, 4, 4), LayerNorm2d(32), nn.ReLU(inplace=True)),
            *(nn.Conv2d(32, 64, 4, 2, 1), LayerNorm2d(64), nn.ReLU(inplace=True)),
            *(nn.Conv2d(64, width, 1), LayerNorm2d(width, scale=0.5)),
        )
        self.fine = Residual(width, last_kernel=1)
        self.norms = nn.ModuleList(LayerNorm2d(width) for _ in range(3))
        self.regions = nn.Identity()
        self.proposal_depth = len(backbone.stages)
        self.proposal_channels = width
        self.proposal_strides = (self.STRIDE // 2, self.STRIDE, 2 * self.STRIDE)
        self.region_stride = self.proposal_strides[0]

    @classmethod
    def read(cls, backbone: Backbone, images: Tensor, depth: int | None = None) -> list[Tensor]:
        size = [(side + cls.STRIDE - 1) // cls.STRIDE * backbone.strides[-1] for side in images.shape[2:]]
        stages = backbone(F.interpolate(images, size, mode="bilinear"))
        blocks = len(stages) - 1
        chosen = (stages[blocks * (part + 1) // cls.BLOCKS] for part in range(cls.BLOCKS))
        return [_layer_norm(maps) for maps in chosen]

    def for_proposals(self, stages: list[Tensor], images: Tensor) -> list[Tensor]:
        joined = self.lateral(torch.cat(stages, dim=1))
        coarse = self.coarse(joined)
        middle = self.middle(joined + F.interpolate(coarse, joined.shape[2:]))
        detail = self.stem(images)
        fine = self.fine(detail + F.interpolate(middle, detail.shape[2:]))
        return [norm(level) for norm, level in zip(self.norms, (fine, middle, coarse), strict=True)]


def is_transformer(backbone: Backbone) -> bool:
    return len(set(backbone.strides)) == 1 < len(backbone.strides)


class LayerNorm2d(nn.LayerNorm):
    """Over the channels of (N, C, h, w) maps."""

    def __init__(self, width: int, scale: float = 1) -> None:
        super().__init__(width)
        nn.init.constant_(self.weight, scale)

    def forward(self, maps: Tensor) -> Tensor:
        return _layer_norm(maps, self.weight, self.bias)


class Residual(nn.Module):
    """A pre-norm block of two convolutions, which starts near the identity."""

    def __init__(self, width: int, dilation: int = 1, last_kernel: int = 3) -> None:
        super().__init__()
        first = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)
        self.branch = nn.Sequential(
            LayerNorm2d(width), first, nn.ReLU(inplace=True), fresh_conv(width, width, last_kernel)
        )

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.branch(maps)


def _layer_norm(maps: Tensor, weight: Tensor | None = None, bias: Tensor | None = None) -> Tensor:
    return F.layer_norm(maps.permute(0, 2, 3, 1), maps.shape[1:2], weight, bias).permute(0, 3, 1, 2)


NECKS = {"dilated": DilatedNeck, "pyramid": PyramidNeck, "transformer": TransformerNeck}
