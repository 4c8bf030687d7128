"""The contract that every backbone keeps, and the classifier built on it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Backbone(nn.Module):
    """Stages run in order. Stage i gives `widths[i]` channels at 1/`strides[i]` of the input's size."""

    stages: nn.ModuleList
    """The layers of each stage, by which training freezes them and sets their learning rates."""
    widths: tuple[int, ...]
    strides: tuple[int, ...]
    fixed_size: int | None = None
    """The side of its input, if it takes no other."""
    size_multiple: int = 32
    """Sides that are multiples of this lose no pixels at the edges."""
    static_trace: bool = False
    """Whether no operator holds a size, so that a trace at one size is right for all."""
    splittable: bool = True
    """Whether `run_stages` can start and stop at any stage."""
    prefix_tokens: int | None = None
    """If its stages pass (N, T, C) tokens and not maps: how many of them come before the patches."""

    def forward(self, images: Tensor, depth: int | None = None) -> list[Tensor]:
        """Normalised (N, 3, H, W) images to the (N, C, h, w) maps of every stage, or of the first `depth`."""
        raise NotImplementedError

    def run_stages(self, inputs: Tensor, start: int = 0, stop: int | None = None) -> Tensor:
        """What stage `start` reads to what stage `stop` would read: maps, or a transformer's tokens."""
        raise NotImplementedError

    def as_maps(self, features: Tensor, images: Tensor) -> Tensor:
        """What `run_stages` made of `images`, as (N, C, h, w)."""
        return features


class SequentialBackbone(Backbone):
    """A backbone of our own layers, whose convolutions it gives He's initialisation."""

    static_trace = True

    def __init__(self, stages: Sequence[nn.Module], widths: Sequence[int], strides: Sequence[int]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(stages)
        self.widths = tuple(widths)
        self.strides = tuple(strides)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
                if module.bias is not None:
                    nn.init.zeros_(module.bias)

    def forward(self, images: Tensor, depth: int | None = None) -> list[Tensor]:
        maps = []
        for stage in self.stages[:depth]:
            images = stage(images)
            maps.append(images)
        return maps

    def run_stages(self, inputs: Tensor, start: int = 0, stop: int | None = None) -> Tensor:
        for stage in self.stages[start:stop]:
            inputs = stage(inputs)
        return inputs


class Classifier(nn.Module):
    """A backbone, the pre-logits layers (`summary` in stored files), average pooling and a linear `output`.

    On an image of any size this is dense evaluation: `output` is linear, so giving it the mean embedding
    equals averaging the map of class scores.
    """

    def __init__(self, backbone: Backbone, pre_logits: nn.Module, width: int, classes: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.summary = pre_logits
        self.output = nn.Linear(width, classes)
        nn.init.normal_(self.output.weight, std=0.01)
        nn.init.zeros_(self.output.bias)

    def forward(self, images: Tensor) -> Tensor:
        """Normalised (N, 3, H, W) images to (N, classes) logits."""
        return self.output(self.embed(images))

    def forward_with_features(self, images: Tensor) -> tuple[Tensor, ...]:
        """The logits, then the embeddings."""
        embeddings = self.embed(images)
        return self.output(embeddings), embeddings

    def embed(self, inputs: Tensor, start: int = 0) -> Tensor:
        """Images, or what stage `start` reads, to the (N, width) embeddings that `output` reads."""
        return self.pool(self.backbone.run_stages(inputs, start))

    def embed_with_evidence(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The last features that have a place in the image, and the embeddings as a function of them."""
        with torch.no_grad():
            features = self.backbone.run_stages(images)
        return features.requires_grad_(), self.pool(features)

    def pool(self, features: Tensor) -> Tensor:
        """The last stage's output to (N, width) embeddings."""
        return self.summary(features).mean((2, 3))

    def pretrained_parts(self) -> list[nn.Module]:
        """Those that published weights fill, whatever the classes. VGG's fc6 and fc7 are among them."""
        return [self.backbone, self.summary]

    def hidden_parts(self) -> list[nn.Module]:
        """Those that neither read pixels nor give the logits."""
        return [self.backbone.stages[1:]]


def average_pooled(backbone: Backbone, classes: int) -> Classifier:
    """The head of DenseNet and ResNet: global average pooling, then one linear layer."""
    return Classifier(backbone, nn.Identity(), backbone.widths[-1], classes)
