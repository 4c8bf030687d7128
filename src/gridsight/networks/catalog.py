"""The table of backbones, and the way from a name in it to a network."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import msgspec
from torch import Tensor

from gridsight.core.card import Card
from gridsight.core.detector import DETECTOR_PREFIX, DetectorSettings
from gridsight.core.errors import GridsightError
from gridsight.core.model_names import TIMM_PREFIX, SmallNetwork, require_in_catalog, small_network, split_tag
from gridsight.core.resize import Square
from gridsight.networks import weight_names
from gridsight.networks.backbone import Classifier
from gridsight.networks.densenet import DenseNet
from gridsight.networks.resnet import ResNet
from gridsight.networks.rfcn import RFCN
from gridsight.networks.timm_adapter import Timm
from gridsight.networks.vgg import VGG

type Network = Classifier | RFCN


@dataclass(frozen=True)
class BackboneSpec:
    """All that differs between backbones. The rest of the package reads this, and never tests a name."""

    design: VGG | DenseNet | ResNet | Timm
    """Builds the backbone, or a classifier on it."""
    weight_names: Callable[[Mapping[str, Tensor], Classifier], dict[str, Tensor]]
    """Renames the tensors of its published weights."""
    paper: Literal["vgg", "densenet"] = "densenet"
    """Whose training the `paper` recipe follows."""
    small_images: bool = False
    """Whether it is made for 32-pixel images."""
    backbone_share: float | None = None
    """The share of the learning rate that its trained weights bear, where that is less than usual."""
    shallow: bool = False
    """Whether it has so few layers that, in a detector, it bears twice the usual learning rate."""
    seeds: tuple[str, ...] = ()
    """The deeper networks that its trained weights can start, as in section 3.1 of the VGG paper."""


def _vgg(design: VGG) -> BackboneSpec:
    deeper = tuple(name + "_bn" * design.batch_norm for name in ("vgg13", "vgg16_c", "vgg16", "vgg19"))
    # Its wide layers have no batch norm to absorb large updates.
    spec = BackboneSpec(design, weight_names.vgg, paper="vgg", backbone_share=0.04)
    return replace(spec, seeds=deeper) if design.configuration == "A" else spec


_VGG_CONFIGURATIONS = {"vgg11": "A", "vgg13": "B", "vgg16_c": "C", "vgg16": "D", "vgg19": "E"}

BACKBONES: dict[str, BackboneSpec] = {
    **{name: _vgg(VGG(letter)) for name, letter in _VGG_CONFIGURATIONS.items()},
    **{f"{name}_bn": _vgg(VGG(letter, batch_norm=True)) for name, letter in _VGG_CONFIGURATIONS.items()},
    "vgg11_lrn": _vgg(VGG("A", local_response_norm=True)),
    "vgg13_5x5": _vgg(VGG("B 5x5")),
    "densenet121": BackboneSpec(DenseNet((6, 12, 24, 16), growth=32), weight_names.densenet),
    "densenet161": BackboneSpec(DenseNet((6, 12, 36, 24), growth=48), weight_names.densenet),
    "densenet169": BackboneSpec(DenseNet((6, 12, 32, 32), growth=32), weight_names.densenet),
    "densenet201": BackboneSpec(DenseNet((6, 12, 48, 32), growth=32), weight_names.densenet),
    "densenet264": BackboneSpec(DenseNet((6, 12, 64, 48), growth=32), weight_names.densenet),
    "resnet18": BackboneSpec(ResNet((2, 2, 2, 2), bottleneck=False), weight_names.resnet, shallow=True),
    "resnet34": BackboneSpec(ResNet((3, 4, 6, 3), bottleneck=False), weight_names.resnet, shallow=True),
    "resnet50": BackboneSpec(ResNet((3, 4, 6, 3), bottleneck=True), weight_names.resnet),
    "resnet101": BackboneSpec(ResNet((3, 4, 23, 3), bottleneck=True), weight_names.resnet),
    "resnet152": BackboneSpec(ResNet((3, 8, 36, 3), bottleneck=True), weight_names.resnet),
    "dinov2_small": BackboneSpec(
        Timm("vit_small_patch14_dinov2", patch_mean=True), weight_names.dinov2, backbone_share=0.04
    ),
}


def backbone_spec(architecture: str) -> BackboneSpec:
    """The table's row for a classifier's or a detector's name, or the row that its name spells out."""
    require_in_catalog(architecture)
    name = architecture.removeprefix(DETECTOR_PREFIX)
    if name.startswith(TIMM_PREFIX):
        return BackboneSpec(Timm(name.removeprefix(TIMM_PREFIX)), weight_names.timm)
    return _small_spec(small) if (small := small_network(name)) else BACKBONES[name]


def build(
    name: str,
    classes: int | None = None,
    *,
    pretrained: bool = False,
    size: int | None = None,
    dropout: float | None = None,
    compression: float | None = None,
    detector: DetectorSettings | Mapping[str, Any] | None = None,
    fused: bool = True,
) -> Network:
    """A network that takes normalised float (N, 3, H, W) images.

    `pretrained` downloads its published weights, or for a detector its backbone's; `name` may end in their
    `.tag`. The last layer is among them unless `classes` is given.
    `classes` defaults to the papers': 1000, or 10 for the 32-pixel networks and 20 for detectors. `size` is
    the input side that a VGG's fc6 is shaped for. `dropout` is a VGG's or a DenseNet's, and `compression` a
    DenseNet's. `detector` shapes an `rfcn_` network. All default to the papers' too. Without `fused`, dense
    blocks call each of their modules, as forward hooks and second derivatives need.
    """
    architecture, _ = split_tag(name)
    spec = backbone_spec(architecture)
    options = {"size": size, "dropout": dropout, "compression": compression, "fused": fused}
    offered = {field.name for field in fields(spec.design)}
    for option in ("dropout", "compression"):
        if options[option] and option not in offered:
            raise GridsightError(f"{name}: has no {option}; leave that setting out")
    given: dict[str, Any] = {key: options[key] for key in offered & set(options) if options[key] is not None}
    design = replace(spec.design, **given)
    network: Network
    if architecture.startswith(DETECTOR_PREFIX):
        settings = _detector_settings(detector)
        network = RFCN(design.backbone(dilated=settings.neck == "dilated"), classes or 20, settings)
    else:
        network = design.classifier(classes or (10 if spec.small_images else 1000))
    if size and (fixed := network.backbone.fixed_size) not in (None, size):
        raise GridsightError(f"{name}: takes only {fixed}-pixel images, not {size}; use --size {fixed}")
    if pretrained:
        # The package's one upward import: `build` is where users look for weights, and files are artifacts.
        from gridsight.artifacts.weights import fill_pretrained

        fill_pretrained(network, name.removeprefix(DETECTOR_PREFIX), with_output=classes is None)
    return network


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


def _detector_settings(given: DetectorSettings | Mapping[str, Any] | None) -> DetectorSettings:
    if isinstance(given, DetectorSettings):
        return given
    try:
        return msgspec.convert(dict(given or {}), DetectorSettings)
    except msgspec.ValidationError as error:
        known = ", ".join(DetectorSettings.__struct_fields__)
        raise GridsightError(f"detector: {error}. Its settings are {known}.") from error


def _small_spec(small: SmallNetwork) -> BackboneSpec:
    blocks = (small.units,) * 3
    if small.family == "resnet":
        resnet = ResNet(blocks, bottleneck=False, width=16 * small.width, small_images=True)
        return BackboneSpec(resnet, weight_names.resnet, small_images=True)
    letters = small.family.removeprefix("densenet")
    densenet = DenseNet(blocks, small.width, "b" in letters, 0.5 if "c" in letters else 1, small_images=True)
    return BackboneSpec(densenet, weight_names.densenet, small_images=True)
