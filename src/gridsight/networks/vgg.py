"""VGG: Simonyan and Zisserman, "Very Deep Convolutional Networks for Large-Scale Image Recognition"."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gridsight.networks.backbone import Backbone, Classifier, SequentialBackbone

WIDTHS = (64, 128, 256, 512, 512)

# Table 1: the kernel sizes of each stage's convolutions.
CONFIGURATIONS = {
    "A": ((3,), (3,), (3, 3), (3, 3), (3, 3)),
    "B": ((3, 3), (3, 3), (3, 3), (3, 3), (3, 3)),
    "B 5x5": ((5,), (5,), (5,), (5,), (5,)),  # Section 4.1: each pair of B as one layer of the same reach.
    "C": ((3, 3), (3, 3), (3, 3, 1), (3, 3, 1), (3, 3, 1)),
    "D": ((3, 3), (3, 3), (3, 3, 3), (3, 3, 3), (3, 3, 3)),
    "E": ((3, 3), (3, 3), (3, 3, 3, 3), (3, 3, 3, 3), (3, 3, 3, 3)),
}

HIDDEN_WIDTH = 4096
STRIDE = 32
CROP = 224


@dataclass(frozen=True)
class VGG:
    configuration: str
    batch_norm: bool = False
    local_response_norm: bool = False
    dropout: float = 0.5
    size: int = CROP
    """The side of the training crops. fc6 reads the whole last map of one, up to the paper's 7 by 7."""

    def backbone(self, *, dilated: bool = False) -> Backbone:
        """Each stage starts with the previous one's pooling, so it ends on its finest maps (conv5_3).

        The fifth pooling is a stage of its own; `dilated` leaves its stride out.
        """
        stages: list[nn.Module] = []
        channels = 3
        for width, kernels in zip(WIDTHS, CONFIGURATIONS[self.configuration], strict=True):
            stage = nn.Sequential(nn.MaxPool2d(2)) if stages else nn.Sequential()
            for kernel in kernels:
                stage.append(nn.Conv2d(channels, width, kernel, padding=kernel // 2))
                if self.batch_norm:
                    stage.append(nn.BatchNorm2d(width))
                stage.append(nn.ReLU(inplace=True))
                if self.local_response_norm and channels == 3:
                    stage.append(LocalResponseNorm())
                channels = width
            stages.append(stage)
        stages.append(nn.Identity() if dilated else nn.MaxPool2d(2))
        return SequentialBackbone(stages, (*WIDTHS, channels), (1, 2, 4, 8, 16, 16 if dilated else 32))

    def classifier(self, classes: int) -> Classifier:
        hidden = FullyConnected(window_for(self.size), self.dropout)
        return Classifier(self.backbone(), hidden, HIDDEN_WIDTH, classes)


class LocalResponseNorm(nn.Module):
    """AlexNet's, with its constants. PyTorch's own divides alpha by 5, and exports for one size only."""

    def forward(self, maps: Tensor) -> Tensor:
        squares, channels = F.pad(maps.square(), (0, 0, 0, 0, 2, 2)), maps.shape[1]
        nearby = torch.stack([squares[:, shift : shift + channels] for shift in range(5)]).sum(0)
        return maps / (2 + 1e-4 * nearby) ** 0.75


class FullyConnected(nn.Module):
    """The two hidden layers, which the paper's code calls fc6 and fc7."""

    def __init__(self, window: int, dropout: float) -> None:
        super().__init__()
        self.window = window
        self.fc6 = nn.Linear(WIDTHS[-1] * window * window, HIDDEN_WIDTH)
        self.fc7 = nn.Linear(HIDDEN_WIDTH, HIDDEN_WIDTH)
        self.dropout = nn.Dropout(dropout)
        for layer in (self.fc6, self.fc7):
            nn.init.normal_(layer.weight, std=0.01)
            nn.init.zeros_(layer.bias)

    def forward(self, maps: Tensor) -> Tensor:
        """(N, 512, h, w) to (N, 4096, h - window + 1, w - window + 1). Smaller maps are enlarged first."""
        height, width = maps.shape[-2:]
        if min(height, width) < self.window:
            maps = F.adaptive_avg_pool2d(maps, (max(height, self.window), max(width, self.window)))
        hidden = self.dropout(_slide(self.fc6, maps, self.window).relu())
        return self.dropout(_slide(self.fc7, hidden, 1).relu())


def window_for(size: int) -> int:
    """The side of the maps that fc6 reads, in a network for `size`-pixel crops."""
    return min(size, CROP) // STRIDE


def for_window(fc6: Tensor, inputs: int) -> Tensor:
    """fc6 for another input size: what it computes when the maps are first averaged to its own."""
    if fc6.shape[1] == inputs:
        return fc6
    channels = WIDTHS[-1]
    old, new = (math.isqrt(count // channels) for count in (fc6.shape[1], inputs))
    spread = F.adaptive_avg_pool2d(torch.eye(new * new).view(-1, new, new), old).flatten(1)
    return (fc6.unflatten(1, (channels, -1)) @ spread.T).flatten(1)


def _slide(layer: nn.Linear, maps: Tensor, window: int) -> Tensor:
    """A fully connected layer as a convolution (section 3.2)."""
    if maps.shape[-2:] == (window, window):  # At one position, the plain product is several times faster.
        return layer(maps.flatten(1))[..., None, None]
    return F.conv2d(maps, layer.weight.unflatten(1, (-1, window, window)), layer.bias)
