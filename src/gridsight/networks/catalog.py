"""From a catalog name to a network."""

from dataclasses import replace
from typing import TypeAlias

from gridsight.core.card import Card
from gridsight.core.detector import DETECTOR_PREFIX, DetectorSettings
from gridsight.core.errors import GridsightError
from gridsight.core.model_names import SmallNetwork, require_in_catalog, small_network
from gridsight.core.resize import Square
from gridsight.networks.backbone import Classifier
from gridsight.networks.densenet import DenseNet
from gridsight.networks.resnet import ResNet
from gridsight.networks.rfcn import RFCN
from gridsight.networks.vgg import VGG

Network: TypeAlias = Classifier | RFCN
Design: TypeAlias = VGG | DenseNet | ResNet

_VGG_CONFIGURATIONS = {"vgg11": "A", "vgg13": "B", "vgg16_c": "C", "vgg16": "D", "vgg19": "E"}

DESIGNS: dict[str, Design] = {
    **{name: VGG(letter) for name, letter in _VGG_CONFIGURATIONS.items()},
    **{f"{name}_bn": VGG(letter, batch_norm=True) for name, letter in _VGG_CONFIGURATIONS.items()},
    "vgg11_lrn": VGG("A", local_response_norm=True),
    "vgg13_5x5": VGG("B 5x5"),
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


def build(
    name: str,
    classes: int | None = None,
    *,
    size: int | None = None,
    dropout: float | None = None,
    compression: float | None = None,
    detector: DetectorSettings | None = None,
    fused: bool = True,
) -> Network:
    """A freshly initialised network that takes normalised float (N, 3, H, W) images.

    `classes` defaults to the papers': 1000, or 10 for the 32-pixel networks and 20 for detectors. `size` is
    the input side that a VGG's fc6 is shaped for. `dropout` is a VGG's or a DenseNet's, and `compression` a
    DenseNet's. `detector` shapes an `rfcn_` network. All default to the papers' too. Without `fused`, dense
    blocks call each of their modules, as forward hooks and second derivatives need.
    """
    require_in_catalog(name)
    small = small_network(name)
    design = _small_design(small) if small else DESIGNS[name.removeprefix(DETECTOR_PREFIX)]
    if size is not None and isinstance(design, VGG):
        design = replace(design, size=size)
    if isinstance(design, DenseNet):
        design = replace(design, fused=fused)
    if compression is not None:
        if not isinstance(design, DenseNet):
            raise GridsightError(f"{name}: only a DenseNet has compression")
        design = replace(design, compression=compression)
    if dropout is not None and not isinstance(design, ResNet):
        design = replace(design, dropout=dropout)
    elif dropout:
        raise GridsightError(f"{name}: a ResNet has no dropout")
    if name.startswith(DETECTOR_PREFIX):
        settings = detector or DetectorSettings()
        return RFCN(design.backbone(dilated=settings.neck == "dilated"), classes or 20, settings)
    return design.classifier(classes or (10 if small else 1000))


def build_for(card: Card, *, dropout: float | None = None) -> Network:
    """The network that `card` describes."""
    return build(
        card.architecture,
        len(card.classes),
        size=card.resize.size if isinstance(card.resize, Square) else None,
        dropout=dropout,
        compression=card.compression,
        detector=card.detector,
    )


def _small_design(small: SmallNetwork) -> Design:
    blocks = (small.units,) * 3
    if small.family == "resnet":
        return ResNet(blocks, bottleneck=False, width=16 * small.width, small_images=True)
    letters = small.family.removeprefix("densenet")
    return DenseNet(blocks, small.width, "b" in letters, 0.5 if "c" in letters else 1, small_images=True)
