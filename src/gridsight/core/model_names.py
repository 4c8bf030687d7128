"""The catalog's names, kept apart from the networks so that checking one does not import torch."""

import re
from typing import NamedTuple

from gridsight.core.detector import DETECTOR_PREFIX
from gridsight.core.errors import GridsightError, suggestion

_VGG = ("vgg11", "vgg13", "vgg16_c", "vgg16", "vgg19")

IMAGENET_NETWORKS = (
    *_VGG,
    "vgg11_lrn",
    "vgg13_5x5",
    *(f"{name}_bn" for name in _VGG),
    *(f"densenet{depth}" for depth in (121, 161, 169, 201, 264)),
    *(f"resnet{depth}" for depth in (18, 34, 50, 101, 152)),
)
DINOV2 = "dinov2_small"
TIMM_PREFIX = "timm/"
DETECTORS = tuple(DETECTOR_PREFIX + name for name in (*IMAGENET_NETWORKS, DINOV2))

# The DenseNet paper's Table 2, and a ResNet to compare with. Any other depth and width can be named too.
SMALL_IMAGE_NETWORKS = (
    "densenet_40_12",
    "densenet_100_12",
    "densenet_100_24",
    "densenet_bc_100_12",
    "densenet_bc_250_24",
    "densenet_bc_190_40",
    "resnet_110_1",
)
CATALOG = (*IMAGENET_NETWORKS, DINOV2, *SMALL_IMAGE_NETWORKS, *DETECTORS)

_UNPUBLISHED = ("vgg11_lrn", "vgg13_5x5", "vgg16_c", "vgg16_c_bn", "densenet264")
PUBLISHED = tuple(name for name in IMAGENET_NETWORKS if name not in _UNPUBLISHED)
"""The papers' networks for which ImageNet weights can be downloaded."""

_MOST_DEPTH_TIMES_WIDTH = 10_000
"""The paper's largest network has 7,600."""


class SmallNetwork(NamedTuple):
    """A network for 32-pixel images, whose name gives its shape."""

    family: str
    """`densenet`, `densenet_b`, `densenet_c`, `densenet_bc` or `resnet`."""
    depth: int
    width: int
    """A DenseNet's growth rate, or how many times wider than 16 channels a ResNet starts."""

    @property
    def depth_outside_stages(self) -> int:
        return 2 if self.family == "resnet" else 4

    @property
    def depth_per_unit(self) -> int:
        """Each of three stages repeats a unit, and a bottleneck layer or a residual block counts as two."""
        return 3 if self.family in ("densenet", "densenet_c") else 6

    @property
    def units(self) -> int:
        return (self.depth - self.depth_outside_stages) // self.depth_per_unit


def small_network(name: str) -> SmallNetwork | None:
    match = re.fullmatch(r"(densenet(?:_b|_c|_bc)?|resnet)_([1-9][0-9]{0,8})_([1-9][0-9]{0,8})", name)
    return SmallNetwork(match[1], int(match[2]), int(match[3])) if match else None


def split_tag(model: str) -> tuple[str, str]:
    """`NAME.TAG` to the architecture and the tag of its weights. timm's name for one of ours means ours."""
    name, _, tag = model.partition(".")
    ours = name.replace(TIMM_PREFIX, "", 1)
    return ours if ours.removeprefix(DETECTOR_PREFIX) in PUBLISHED else name, tag


def is_timm(name: str) -> bool:
    """Whether it has the form `timm/NAME`. Only building it tells whether timm has such a network."""
    return re.fullmatch(rf"({DETECTOR_PREFIX})?{TIMM_PREFIX}\w+", name) is not None


def has_weights(backbone: str) -> bool:
    """Whether there are published weights to look for."""
    return backbone in (*PUBLISHED, DINOV2) or is_timm(backbone)


def in_catalog(name: str) -> bool:
    return name in CATALOG or is_timm(name) or small_network(name) is not None


def require_in_catalog(name: str) -> None:
    if not in_catalog(name):
        raise GridsightError(
            f"{name}: no such model.{suggestion(name, CATALOG)} `gridsight models` lists all, "
            "and timm's are named timm/NAME."
        )
    if not (small := small_network(name)):
        return
    outside, step = small.depth_outside_stages, small.depth_per_unit
    if small.units < 1 or small.depth != outside + step * small.units:
        raise GridsightError(f"{name}: the depth must be {outside} more than a positive multiple of {step}")
    width = small.width**2 if small.family == "resnet" else small.width
    if small.depth * max(width, 8) > _MOST_DEPTH_TIMES_WIDTH:
        raise GridsightError(f"{name}: is too large to build; choose a smaller depth or width")
