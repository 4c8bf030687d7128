"""The catalog's names, kept apart from the networks so that checking one does not import torch."""

import re
from typing import NamedTuple

from gridsight.core.architecture import DETECTOR_PREFIX
from gridsight.core.errors import GridsightError, suggestion

_VGG = ("vgg11", "vgg13", "vgg16_c", "vgg16", "vgg19")

IMAGENET_NETWORKS = (
    *_VGG,
    "vgg11_lrn",
    *(f"{name}_bn" for name in _VGG),
    *(f"densenet{depth}" for depth in (121, 161, 169, 201, 264)),
    *(f"resnet{depth}" for depth in (18, 34, 50, 101, 152)),
)
DETECTORS = tuple(DETECTOR_PREFIX + name for name in IMAGENET_NETWORKS)

# The rows of the DenseNet paper's Table 2; any other depth and growth rate can be named too.
SMALL_IMAGE_NETWORKS = (
    "densenet_40_12",
    "densenet_100_12",
    "densenet_100_24",
    "densenet_bc_100_12",
    "densenet_bc_250_24",
    "densenet_bc_190_40",
)
CATALOG = (*IMAGENET_NETWORKS, *SMALL_IMAGE_NETWORKS, *DETECTORS)

_UNPUBLISHED = ("vgg11_lrn", "vgg16_c", "vgg16_c_bn", "densenet264")
PUBLISHED = tuple(name for name in IMAGENET_NETWORKS if name not in _UNPUBLISHED)
"""The networks for which ImageNet weights can be downloaded."""


class SmallDenseNet(NamedTuple):
    bc: bool
    depth: int
    growth: int


def small_densenet(name: str) -> SmallDenseNet | None:
    """Read `densenet_L_k` or `densenet_bc_L_k`."""
    match = re.fullmatch(r"densenet(_bc)?_([1-9]\d{0,3})_([1-9]\d{0,2})", name)
    return SmallDenseNet(bool(match[1]), int(match[2]), int(match[3])) if match else None


def in_catalog(name: str) -> bool:
    return name in CATALOG or small_densenet(name) is not None


def require_in_catalog(name: str) -> None:
    if not in_catalog(name):
        raise GridsightError(
            f"{name}: no such model.{suggestion(name, CATALOG)} `gridsight models` lists all."
        )
