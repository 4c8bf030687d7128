"""Other libraries' tensor names (timm's and torchvision's, old and new) translated to ours."""

import re
from collections.abc import Callable, Mapping
from typing import TypeAlias

from torch import Tensor, nn

from gridsight.networks import Classifier

Rule: TypeAlias = tuple[str, str | Callable[[re.Match[str]], str]]

_PART = {"conv": "conv", "bn": "norm", "0": "conv", "1": "norm"}

_RESNET: tuple[Rule, ...] = (
    (r"(conv|bn)1", lambda m: f"backbone.stages.0.0.{_PART[m[1]]}"),
    (
        r"layer(\d)\.(\d+)\.(conv|bn)(\d)",
        lambda m: f"backbone.stages.{m[1]}.{m[2]}.branch.{int(m[4]) - 1}.{_PART[m[3]]}",
    ),
    (
        r"layer(\d)\.(\d+)\.downsample\.([01])",
        lambda m: f"backbone.stages.{m[1]}.{m[2]}.shortcut.{_PART[m[3]]}",
    ),
    (r"fc", "output"),
)

_DENSENET: tuple[Rule, ...] = (
    (r"features\.(conv|norm)0", r"backbone.stages.0.\1"),
    (
        # Early torchvision releases wrote `norm.1` for `norm1`.
        r"features\.denseblock(\d)\.denselayer(\d+)\.(conv|norm)\.?(\d)",
        lambda m: f"backbone.stages.{m[1]}.block.layers.{int(m[2]) - 1}.{int(m[4]) - 1}.{m[3]}",
    ),
    (
        r"features\.transition(\d)\.(conv|norm)",
        lambda m: f"backbone.stages.{int(m[1]) + 1}.transition.{m[2]}",
    ),
    (r"features\.norm5", "backbone.stages.4.norm"),
    (r"classifier", "output"),
)

_VGG_HEAD: tuple[Rule, ...] = (
    (r"pre_logits\.fc1|classifier\.0", "summary.fc6"),
    (r"pre_logits\.fc2|classifier\.3", "summary.fc7"),
    (r"head\.fc|classifier\.6", "output"),
)


def translate(tensors: Mapping[str, Tensor], architecture: str, network: Classifier) -> dict[str, Tensor]:
    """`tensors` under the names that `network` has for them. A name that no rule knows is left as it is."""
    if architecture.startswith("vgg"):
        rules = (*_vgg_features(network), *_VGG_HEAD)
    else:
        rules = _RESNET if architecture.startswith("resnet") else _DENSENET
    translated = {}
    for name, tensor in tensors.items():
        # DataParallel and torch.compile each wrap a network, and so prefix its names.
        layer, _, field = re.sub(r"^(module\.|_orig_mod\.)+", "", name).rpartition(".")
        for pattern, ours in rules:
            if match := re.fullmatch(pattern, layer):
                layer = ours(match) if callable(ours) else match.expand(ours)
                break
        # timm keeps VGG's fully connected layers as convolutions.
        flat = layer.startswith("summary.") and field == "weight"
        translated[f"{layer}.{field}"] = tensor.flatten(1) if flat else tensor
    return translated


def _vgg_features(network: Classifier) -> list[Rule]:
    """They number one flat list of layers, which is our stages laid end to end."""
    layers = network.backbone.named_modules(prefix="backbone")
    leaves = (
        name for name, layer in layers if not isinstance(layer, nn.Sequential) and not any(layer.children())
    )
    return [(rf"features\.{position}", name) for position, name in enumerate(leaves)]
