"""Layers that more than one network is made of."""

from torch import Tensor, nn


class ConvNorm(nn.Module):
    """A size-preserving convolution, batch norm and, by default, ReLU."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1, *, relu: bool = True
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, dilation * (kernel // 2), dilation, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.relu = relu

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.norm(self.conv(maps))
        return maps.relu_() if self.relu else maps


def fresh_conv(inputs: int, outputs: int, kernel: int = 1) -> nn.Conv2d:
    """A size-preserving convolution, initialised as the layers that R-FCN adds to its backbone are."""
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    nn.init.normal_(conv.weight, std=0.01)
    assert conv.bias is not None
    nn.init.zeros_(conv.bias)
    return conv
