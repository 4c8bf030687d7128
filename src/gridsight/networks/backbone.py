"""The contract that every family of networks keeps, and the classifier built on it."""

from collections.abc import Sequence

from torch import Tensor, nn


class Backbone(nn.Module):
    """Stages run in order. Stage i gives `widths[i]` channels at 1/`strides[i]` of the input's size."""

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
        """Normalised (N, 3, H, W) images to the (N, C, h, w) maps of every stage, or of the first `depth`."""
        maps = []
        for stage in self.stages[:depth]:
            images = stage(images)
            maps.append(images)
        return maps


class Classifier(nn.Module):
    """A backbone, a `summary` that describes each position of its last maps, and a linear `output`.

    On an image of any size this is dense evaluation: `output` is linear, so giving it the mean description
    equals averaging the map of class scores.
    """

    def __init__(self, backbone: Backbone, summary: nn.Module, width: int, classes: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.summary = summary
        self.output = nn.Linear(width, classes)
        nn.init.normal_(self.output.weight, std=0.01)
        nn.init.zeros_(self.output.bias)

    def forward(self, images: Tensor) -> Tensor:
        """Normalised (N, 3, H, W) images to (N, classes) logits."""
        return self.output(self.embed(images))

    def forward_with_features(self, images: Tensor) -> tuple[Tensor, ...]:
        """The logits, then the descriptions."""
        described = self.embed(images)
        return self.output(described), described

    def embed(self, images: Tensor) -> Tensor:
        """The (N, width) descriptions that `output` reads."""
        return self.summary(self.backbone(images)[-1]).mean((2, 3))

    def pretrained_parts(self) -> list[nn.Module]:
        """Those that published weights fill, whatever the classes. VGG's fc6 and fc7 are among them."""
        return [self.backbone, self.summary]

    def hidden_parts(self) -> list[nn.Module]:
        """Those that neither read pixels nor give the answer."""
        return [self.backbone.stages[1:]]


def average_pooled(backbone: Backbone, classes: int) -> Classifier:
    """The head of DenseNet and ResNet: global average pooling, then one linear layer."""
    return Classifier(backbone, nn.Identity(), backbone.widths[-1], classes)
