"""VGG: Simonyan and Zisserman, "Very Deep Convolutional Networks for Large-Scale Image Recognition"."""

from dataclasses import dataclass

from torch import Tensor, nn

from gridsight.networks.backbone import Backbone, Classifier

WIDTHS = (64, 128, 256, 512, 512)

# Table 1: the kernel sizes of each stage's convolutions.
CONFIGURATIONS = {
    "A": ((3,), (3,), (3, 3), (3, 3), (3, 3)),
    "B": ((3, 3), (3, 3), (3, 3), (3, 3), (3, 3)),
    "C": ((3, 3), (3, 3), (3, 3, 1), (3, 3, 1), (3, 3, 1)),
    "D": ((3, 3), (3, 3), (3, 3, 3), (3, 3, 3), (3, 3, 3)),
    "E": ((3, 3), (3, 3), (3, 3, 3, 3), (3, 3, 3, 3), (3, 3, 3, 3)),
}

HIDDEN_WIDTH = 4096
WINDOW = 7
"""The side of the last map of a 224-pixel image, all of which the first fully connected layer reads."""


@dataclass(frozen=True)
class VGG:
    configuration: str
    batch_norm: bool = False
    local_response_norm: bool = False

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
                    # AlexNet's alpha of 1e-4, times the size that PyTorch divides it by.
                    stage.append(nn.LocalResponseNorm(size=5, alpha=5e-4, beta=0.75, k=2))
                channels = width
            stages.append(stage)
        stages.append(nn.Identity() if dilated else nn.MaxPool2d(2))
        return Backbone(stages, (*WIDTHS, channels), (1, 2, 4, 8, 16, 16 if dilated else 32))

    def classifier(self, classes: int) -> Classifier:
        return Classifier(self.backbone(), FullyConnected(), HIDDEN_WIDTH, classes)


class FullyConnected(nn.Module):
    """The two hidden layers, which the paper's code calls fc6 and fc7."""

    def __init__(self) -> None:
        super().__init__()
        self.fit = nn.AdaptiveAvgPool2d(WINDOW)
        self.fc6 = nn.Linear(WIDTHS[-1] * WINDOW * WINDOW, HIDDEN_WIDTH)
        self.fc7 = nn.Linear(HIDDEN_WIDTH, HIDDEN_WIDTH)
        self.dropout = nn.Dropout(0.5)
        for layer in (self.fc6, self.fc7):
            nn.init.normal_(layer.weight, std=0.01)
            nn.init.zeros_(layer.bias)

    def forward(self, maps: Tensor) -> Tensor:
        """(N, 512, h, w) to (N, 4096). Maps of another size than 7 by 7 are averaged to it."""
        if maps.shape[-2:] != (WINDOW, WINDOW):
            maps = self.fit(maps)
        hidden = self.dropout(self.fc6(maps.flatten(1)).relu())
        return self.dropout(self.fc7(hidden).relu())
