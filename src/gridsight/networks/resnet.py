"""ResNet (He, Zhang, Ren and Sun), R-FCN's backbone, with the stride on the 3x3 as in torchvision."""

from dataclasses import dataclass

from torch import Tensor, nn

from gridsight.networks.backbone import Backbone, Classifier, SequentialBackbone, average_pooled
from gridsight.networks.layers import ConvNorm


class Residual(nn.Module):
    """`branch` plus a shortcut, which is a projection only where the shape changes."""

    def __init__(self, branch: list[ConvNorm], inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(*branch)
        self.width = outputs
        reshapes = stride != 1 or inputs != outputs
        self.shortcut = ConvNorm(inputs, outputs, 1, stride, relu=False) if reshapes else nn.Identity()

    def forward(self, maps: Tensor) -> Tensor:
        return self.branch(maps).add_(self.shortcut(maps)).relu_()


@dataclass(frozen=True)
class ResNet:
    blocks: tuple[int, ...]
    bottleneck: bool
    width: int = 64
    """Of the first stage of blocks. Each later one doubles it."""
    small_images: bool = False
    """The CIFAR form, whose stem is one convolution that keeps the resolution."""

    def backbone(self, *, dilated: bool = False) -> Backbone:
        """The stem and conv2 to conv5. `dilated` trades conv5's stride for dilation (the à trous trick)."""
        if self.small_images:
            stem, strides = nn.Sequential(ConvNorm(3, self.width, 3)), [1]
        else:
            pool = nn.MaxPool2d(3, stride=2, padding=1)
            stem, strides = nn.Sequential(ConvNorm(3, self.width, 7, stride=2), pool), [4]
        stages, widths = [stem], [self.width]
        for position, count in enumerate(self.blocks):
            width = self.width * 2**position
            dilation = 2 if dilated and position == len(self.blocks) - 1 else 1
            stride = 1 if position == 0 or dilation == 2 else 2
            # The convolution that loses its stride still reads the finer grid; only those after it dilate.
            first = self._block(widths[-1], width, stride, dilations=(1, dilation))
            rest = [self._block(first.width, width, 1, (dilation, dilation)) for _ in range(count - 1)]
            stages.append(nn.Sequential(first, *rest))
            widths.append(first.width)
            strides.append(strides[-1] * stride)
        return SequentialBackbone(stages, widths, strides)

    def classifier(self, classes: int) -> Classifier:
        return average_pooled(self.backbone(), classes)

    def _block(self, inputs: int, width: int, stride: int, dilations: tuple[int, int]) -> Residual:
        """`dilations` are for the block's first and, in a basic block, second 3x3 convolution."""
        if self.bottleneck:
            branch = [
                ConvNorm(inputs, width, 1),
                ConvNorm(width, width, 3, stride, dilations[0]),
                ConvNorm(width, 4 * width, 1, relu=False),
            ]
            return Residual(branch, inputs, 4 * width, stride)
        branch = [
            ConvNorm(inputs, width, 3, stride, dilations[0]),
            ConvNorm(width, width, 3, 1, dilations[1], relu=False),
        ]
        return Residual(branch, inputs, width, stride)
