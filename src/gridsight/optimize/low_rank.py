"""VGG's fully connected layers, which hold nine tenths of its weights, each as two thin ones."""

import torch
from torch import Tensor, nn

from gridsight.networks import vgg


class LowRank(nn.Module):
    """Stands in for `FullyConnected`, by truncated singular value decomposition (as in Fast R-CNN)."""

    def __init__(self, full: vgg.FullyConnected, rank: int) -> None:
        super().__init__()
        self.reading, self.fc6 = _factors(full.fc6, rank, full.window)
        self.fc7 = nn.Sequential(*_factors(full.fc7, rank, 1))

    def forward(self, maps: Tensor) -> Tensor:
        return self.fc7(self.fc6(self.reading(maps)).relu()).relu()

    def fit_to(self, size: int) -> None:
        """Read the smaller maps of a `size`-pixel input."""
        window = vgg.window_for(size)
        weights = vgg.for_window(self.reading.weight.detach().flatten(1), vgg.WIDTHS[-1] * window**2)
        self.reading = _convolution(weights, None, window)


def _factors(layer: nn.Linear, rank: int, window: int) -> tuple[nn.Conv2d, nn.Conv2d]:
    weights = layer.weight.detach()
    basis = torch.linalg.eigh(weights @ weights.T).eigenvectors[:, -min(rank, weights.shape[1]) :]
    return _convolution(basis.T @ weights, None, window), _convolution(basis, layer.bias, 1)


def _convolution(weights: Tensor, bias: Tensor | None, window: int) -> nn.Conv2d:
    kernel = weights.unflatten(1, (-1, window, window)).contiguous()
    layer = nn.Conv2d(kernel.shape[1], len(kernel), window, bias=False, device="meta")
    layer.weight = nn.Parameter(kernel)
    layer.bias = None if bias is None else nn.Parameter(bias.detach().clone())
    return layer
