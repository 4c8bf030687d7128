"""A whole DenseNet: the stem, the blocks and the transitions between them."""

from collections import OrderedDict
from dataclasses import dataclass

from torch import Tensor, nn

from gridsight.networks.backbone import Backbone, Classifier, SequentialBackbone, average_pooled
from gridsight.networks.densenet.block import Composite, DenseBlock, Transition, norm_relu


class Stem(nn.Module):
    """For ImageNet's images: a 7x7 convolution and max pooling, each with a stride of 2."""

    def __init__(self, width: int, *, fused: bool) -> None:
        super().__init__()
        self.conv = nn.Conv2d(3, width, 7, stride=2, padding=3, bias=False)
        self.norm = nn.BatchNorm2d(width)
        self.pool = nn.MaxPool2d(3, stride=2, padding=1)
        self.fused = fused

    def forward(self, images: Tensor) -> Tensor:
        return self.pool(norm_relu(self.norm, self.conv(images), fused=self.fused))


@dataclass(frozen=True)
class DenseNet:
    blocks: tuple[int, ...]
    """The number of layers in each dense block."""
    growth: int
    bottleneck: bool = True
    compression: float = 0.5
    small_images: bool = False
    """The CIFAR and SVHN form, whose stem is one convolution that keeps the resolution."""
    dropout: float = 0
    """After every convolution but the first."""
    fused: bool = True

    def backbone(self, *, dilated: bool = False) -> Backbone:
        """The stem, then a stage per dense block, each with the transition that leads into it."""
        stem, channels, stride = self._stem()
        stages, widths, strides = [stem], [channels], [stride]
        for position, layers in enumerate(self.blocks):
            last = position == len(self.blocks) - 1
            dilation = 2 if dilated and last else 1
            parts: OrderedDict[str, nn.Module] = OrderedDict()
            if position > 0:
                compressed = max(1, int(channels * self.compression))
                if dilation == 1:
                    parts["transition"] = Transition(channels, compressed, self.dropout, fused=self.fused)
                    stride *= 2
                else:
                    parts["transition"] = Composite(channels, compressed, 1, self.dropout)
                channels = compressed
            block = DenseBlock(
                channels,
                layers,
                self.growth,
                bottleneck=self.bottleneck,
                dropout=self.dropout,
                dilation=dilation,
                fused=self.fused,
            )
            parts["block"], channels = block, block.width
            if last:
                parts.update(norm=nn.BatchNorm2d(channels), relu=nn.ReLU(inplace=True))
            stages.append(nn.Sequential(parts))
            widths.append(channels)
            strides.append(stride)
        return SequentialBackbone(stages, widths, strides)

    def classifier(self, classes: int) -> Classifier:
        return average_pooled(self.backbone(), classes)

    def _stem(self) -> tuple[nn.Module, int, int]:
        """The first stage, its width and its stride."""
        if self.small_images:
            width = 2 * self.growth if self.bottleneck and self.compression < 1 else 16
            return nn.Conv2d(3, width, 3, padding=1, bias=False), width, 1
        return Stem(2 * self.growth, fused=self.fused), 2 * self.growth, 4
