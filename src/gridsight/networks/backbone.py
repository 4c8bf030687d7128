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

    def forward(self, images: Tensor) -> list[Tensor]:
        """Normalised (N, 3, H, W) images to every stage's (N, C, h, w) maps."""
        maps = []
        for stage in self.stages:
            images = stage(images)
            maps.append(images)
        return maps


class Classifier(nn.Module):
    """A backbone, a `summary` that turns its last maps into one vector, and a linear `output`."""

    def __init__(self, backbone: Backbone, summary: nn.Module, width: int, classes: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.summary = summary
        self.output = nn.Linear(width, classes)
        nn.init.normal_(self.output.weight, std=0.01)
        nn.init.zeros_(self.output.bias)

    def forward(self, images: Tensor) -> Tensor:
        """Normalised (N, 3, H, W) images to (N, classes) logits."""
        return self.output(self.summary(self.backbone(images)[-1]))


def average_pooled(backbone: Backbone, classes: int) -> Classifier:
    """The head of DenseNet and ResNet: global average pooling, then one linear layer."""
    summary = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return Classifier(backbone, summary, backbone.widths[-1], classes)
