"""DenseNet: Huang, Liu, van der Maaten and Weinberger, "Densely Connected Convolutional Networks"."""

from collections import OrderedDict
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from gridsight.networks.backbone import Backbone, Classifier, average_pooled


class Composite(nn.Sequential):
    """The paper's composite function: batch norm, ReLU, convolution."""

    def __init__(self, inputs: int, outputs: int, kernel: int, dilation: int = 1) -> None:
        padding = dilation * (kernel // 2)
        conv = nn.Conv2d(inputs, outputs, kernel, padding=padding, dilation=dilation, bias=False)
        super().__init__(OrderedDict(norm=nn.BatchNorm2d(inputs), relu=nn.ReLU(inplace=True), conv=conv))


class DenseBlock(nn.Module):
    """Every layer reads all the maps before it and adds `growth` of its own."""

    def __init__(self, inputs: int, layers: int, growth: int, *, bottleneck: bool, dilation: int) -> None:
        super().__init__()
        self.width = inputs + layers * growth
        self.layers = nn.ModuleList(
            nn.Sequential(Composite(channels, 4 * growth, 1), Composite(4 * growth, growth, 3, dilation))
            if bottleneck
            else nn.Sequential(Composite(channels, growth, 3, dilation))
            for channels in range(inputs, self.width, growth)
        )

    def forward(self, maps: Tensor) -> Tensor:
        """(N, inputs, H, W) to (N, width, H, W)."""
        features = [maps]
        for layer in self.layers:
            features.append(layer(torch.cat(features, dim=1)))
        return torch.cat(features, dim=1)


@dataclass(frozen=True)
class DenseNet:
    blocks: tuple[int, ...]
    """The number of layers in each dense block."""
    growth: int
    bottleneck: bool = True
    compression: float = 0.5
    small_images: bool = False
    """The CIFAR and SVHN form, whose stem is one convolution that keeps the resolution."""

    def backbone(self, *, dilated: bool = False) -> Backbone:
        """The stem, then a stage per dense block, each with the transition that leads into it."""
        stem, channels, stride = self._stem()
        stages, widths, strides = [stem], [channels], [stride]
        for position, layers in enumerate(self.blocks):
            last = position == len(self.blocks) - 1
            dilation = 2 if dilated and last else 1
            parts: OrderedDict[str, nn.Module] = OrderedDict()
            if position > 0:
                compressed = int(channels * self.compression)
                parts["transition"] = Composite(channels, compressed, 1)
                channels = compressed
                if dilation == 1:
                    parts["pool"] = nn.AvgPool2d(2)
                    stride *= 2
            block = DenseBlock(channels, layers, self.growth, bottleneck=self.bottleneck, dilation=dilation)
            parts["block"], channels = block, block.width
            if last:
                parts.update(norm=nn.BatchNorm2d(channels), relu=nn.ReLU(inplace=True))
            stages.append(nn.Sequential(parts))
            widths.append(channels)
            strides.append(stride)
        return Backbone(stages, widths, strides)

    def classifier(self, classes: int) -> Classifier:
        return average_pooled(self.backbone(), classes)

    def _stem(self) -> tuple[nn.Module, int, int]:
        """The first stage, its width and its stride."""
        if self.small_images:
            width = 2 * self.growth if self.bottleneck and self.compression < 1 else 16
            return nn.Conv2d(3, width, 3, padding=1, bias=False), width, 1
        width = 2 * self.growth
        parts = OrderedDict(
            conv=nn.Conv2d(3, width, 7, stride=2, padding=3, bias=False),
            norm=nn.BatchNorm2d(width),
            relu=nn.ReLU(inplace=True),
            pool=nn.MaxPool2d(3, stride=2, padding=1),
        )
        return nn.Sequential(parts), width, 4
