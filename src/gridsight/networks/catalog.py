"""From a catalog name to a network."""

from typing import TypeAlias

from gridsight.core.architecture import DETECTOR_PREFIX, DetectorSettings
from gridsight.core.errors import GridsightError
from gridsight.core.names import require_in_catalog, small_densenet
from gridsight.networks.backbone import Classifier
from gridsight.networks.densenet import DenseNet
from gridsight.networks.resnet import ResNet
from gridsight.networks.rfcn import RFCN
from gridsight.networks.vgg import VGG

Network: TypeAlias = Classifier | RFCN

_VGG_CONFIGURATIONS = {"vgg11": "A", "vgg13": "B", "vgg16_c": "C", "vgg16": "D", "vgg19": "E"}

DESIGNS: dict[str, VGG | DenseNet | ResNet] = {
    **{name: VGG(letter) for name, letter in _VGG_CONFIGURATIONS.items()},
    **{f"{name}_bn": VGG(letter, batch_norm=True) for name, letter in _VGG_CONFIGURATIONS.items()},
    "vgg11_lrn": VGG("A", local_response_norm=True),
    "densenet121": DenseNet((6, 12, 24, 16), growth=32),
    "densenet161": DenseNet((6, 12, 36, 24), growth=48),
    "densenet169": DenseNet((6, 12, 32, 32), growth=32),
    "densenet201": DenseNet((6, 12, 48, 32), growth=32),
    "densenet264": DenseNet((6, 12, 64, 48), growth=32),
    "resnet18": ResNet((2, 2, 2, 2), bottleneck=False),
    "resnet34": ResNet((3, 4, 6, 3), bottleneck=False),
    "resnet50": ResNet((3, 4, 6, 3), bottleneck=True),
    "resnet101": ResNet((3, 4, 23, 3), bottleneck=True),
    "resnet152": ResNet((3, 8, 36, 3), bottleneck=True),
}


def build(name: str, classes: int | None = None, *, detector: DetectorSettings | None = None) -> Network:
    """A freshly initialised network that takes normalised float (N, 3, H, W) images.

    `classes` defaults to the papers': 1000, or 10 for the 32-pixel networks and 20 for detectors.
    `detector` shapes an `rfcn_` network, and defaults to the paper's.
    """
    require_in_catalog(name)
    if name.startswith(DETECTOR_PREFIX):
        settings = detector or DetectorSettings()
        backbone = DESIGNS[name.removeprefix(DETECTOR_PREFIX)].backbone(dilated=settings.neck == "dilated")
        return RFCN(backbone, classes or 20, settings)
    if small := small_densenet(name):
        # Four layers lie outside the three blocks, and a bottleneck layer counts as two.
        step = 6 if small.bc else 3
        layers, left_over = divmod(small.depth - 4, step)
        if left_over or layers < 1:
            raise GridsightError(f"{name}: the depth must be 4 more than a positive multiple of {step}")
        design = DenseNet((layers,) * 3, small.growth, small.bc, 0.5 if small.bc else 1, small_images=True)
        return design.classifier(classes or 10)
    return DESIGNS[name].classifier(classes or 1000)
