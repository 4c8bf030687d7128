"""The one graph: PyTorch runs this very module, and the other engines run its export."""

import torch
from torch import Tensor, nn

from gridsight.core.card import Card, Normalisation
from gridsight.networks import Network


class Normalise(nn.Module):
    """(N, H, W, 3) uint8 RGB to the normalised (N, 3, H, W) floats, channels last, that a network takes."""

    mean: Tensor
    scale: Tensor

    def __init__(self, normalisation: Normalisation) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(normalisation.mean).view(3, 1, 1))
        self.register_buffer("scale", 1 / (255 * torch.tensor(normalisation.std).view(3, 1, 1)))

    def forward(self, pixels: Tensor) -> Tensor:
        images = pixels.float().permute(0, 3, 1, 2)  # TensorRT takes uint8 only straight into a cast.
        if (
            torch.compiler.is_exporting()
        ):  # ONNX has no layouts, and keeping one is traced as index arithmetic.
            images = images.contiguous()
        return (images - self.mean) * self.scale


class Graph(nn.Module):
    """A network with its card."""

    def __init__(self, network: Network, card: Card) -> None:
        super().__init__()
        self.card = card
        self.normalise = Normalise(card.normalisation)
        self.network = network

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """(N, H, W, 3) uint8 pixels to logits, or to boxes, scores and labels; and last, features."""
        return self.network.forward_with_features(self.normalise(pixels))
