"""Bare torchvision and timm checkpoints, which have weights but no card, as a start for training."""

import pickle
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hub import weights_file
from gridsight.artifacts.locate import CHECKPOINT_SUFFIXES
from gridsight.artifacts.model_file import safetensors_metadata
from gridsight.artifacts.tensors import load_tensors
from gridsight.artifacts.weights import filled, first_difference
from gridsight.core.card import METADATA_KEY, Card, Category
from gridsight.core.errors import GridsightError
from gridsight.core.model_names import PUBLISHED
from gridsight.core.resize import Square
from gridsight.networks import Classifier, backbone_spec, build

DETR = "facebook/detr-resnet-50"
_DETR_BACKBONE = "model.backbone.conv_encoder.model."


def is_bare_checkpoint(path: Path) -> bool:
    suffix = path.suffix.lower()
    if not path.is_file() or suffix not in (*CHECKPOINT_SUFFIXES, ".safetensors"):
        return False
    return suffix in CHECKPOINT_SUFFIXES or METADATA_KEY not in safetensors_metadata(path)


def load_checkpoint(path: Path) -> Graph:
    """The catalog network that the file fits exactly, with ImageNet's preprocessing and unnamed classes."""
    return _recognise(_read_tensors(path), path)


def load_detr_backbone() -> Graph:
    """The ResNet-50 inside DETR, which was trained to find COCO's objects, under a blank classifier."""
    path = weights_file(DETR)
    with safe_open(path, framework="pt") as file:
        inside = [name for name in file.keys() if name.startswith(_DETR_BACKBONE)]  # noqa: SIM118
        tensors = {name.removeprefix(_DETR_BACKBONE): file.get_tensor(name) for name in inside}
    return _recognise(tensors | {"fc.weight": torch.zeros(1, 2048), "fc.bias": torch.zeros(1)}, path)


def _recognise(theirs: dict[str, Tensor], path: Path) -> Graph:
    for architecture in PUBLISHED[::-1]:  # ResNets first: they are the most common and the quickest to build.
        with torch.device("meta"):
            network = build(architecture)
            assert isinstance(network, Classifier)
            tensors = backbone_spec(architecture).weight_names(theirs, network)
            classes = len(tensors.get("output.bias", ()))
            if not classes:
                continue
            network.output = torch.nn.Linear(network.output.in_features, classes)
        if not first_difference(network, tensors):
            card = Card(
                architecture=architecture,
                classes=tuple(Category(f"unnamed output {index}") for index in range(classes)),
                resize=Square(224, 256),
            )
            return Graph(filled(network, tensors), card).eval()
    raise GridsightError(
        f"{path}: its tensors fit none of torchvision's or timm's VGGs, DenseNets and ResNets; "
        "give the weights of one of those"
    )


def _read_tensors(path: Path) -> dict[str, Tensor]:
    if path.suffix.lower() not in CHECKPOINT_SUFFIXES:
        return load_tensors(path)
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (
        pickle.UnpicklingError,
        RuntimeError,
        EOFError,
        OSError,
        KeyError,
        IndexError,
        ValueError,
    ) as error:
        raise GridsightError(
            f"{path}: is not a checkpoint of plain tensors; save one with torch.save(model.state_dict(), ...)"
        ) from error
    # Training scripts keep the weights beside their optimiser's state, under one of these names.
    for key in ("state_dict", "model_state_dict", "model"):
        if isinstance(content, dict) and key in content:
            content = content[key]
    if not isinstance(content, dict) or not all(
        isinstance(name, str) and isinstance(value, Tensor) for name, value in content.items()
    ):
        raise GridsightError(
            f"{path}: holds no state dict; save one with torch.save(model.state_dict(), ...)"
        )
    return content
