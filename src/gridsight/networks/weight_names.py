"""Other libraries' tensor names translated to ours: a function for each family of backbones."""

import re
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor, nn

from gridsight.networks.backbone import Classifier
from gridsight.networks.timm_adapter import TimmBackbone

type Tensors = Mapping[str, Tensor]
type Rule = tuple[str, str | Callable[[re.Match[str]], str]]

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

_TRANSFORMERS_TO_TIMM = {
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.": "",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "attention.attention": "attn",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}


def resnet(tensors: Tensors, network: Classifier) -> dict[str, Tensor]:
    return _renamed(tensors, _RESNET)


def densenet(tensors: Tensors, network: Classifier) -> dict[str, Tensor]:
    return _renamed(tensors, _DENSENET)


def vgg(tensors: Tensors, network: Classifier) -> dict[str, Tensor]:
    # They number one flat list of layers, which is our stages laid end to end.
    layers = network.backbone.named_modules(prefix="backbone")
    leaves = (
        name for name, layer in layers if not isinstance(layer, nn.Sequential) and not any(layer.children())
    )
    features = [(rf"features\.{position}", name) for position, name in enumerate(leaves)]
    return _renamed(tensors, (*features, *_VGG_HEAD))


def timm(tensors: Tensors, network: Classifier) -> dict[str, Tensor]:
    assert isinstance(network.backbone, TimmBackbone)
    last_layer = re.escape(str(network.backbone.model.pretrained_cfg["classifier"]))
    return _renamed(
        tensors, ((last_layer, "output"), (r".*", lambda m: f"backbone.model.{m[0]}".rstrip(".")))
    )


def dinov2(tensors: Tensors, network: Classifier) -> dict[str, Tensor]:
    """From the names of the transformers library, which keeps queries, keys and values apart."""
    renamed = {}
    for name, tensor in tensors.items():
        for theirs, ours in _TRANSFORMERS_TO_TIMM.items():
            name = name.replace(theirs, ours)
        renamed[name] = tensor
    renamed.pop("mask_token", None)
    for name in [name for name in renamed if ".query." in name]:
        parts = [renamed.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        renamed[name.replace("query", "qkv")] = torch.cat(parts)
    return timm(renamed, network)


def _renamed(tensors: Tensors, rules: Sequence[Rule]) -> dict[str, Tensor]:
    """Each layer's name by the first rule that matches it. A name that none knows is left as it is."""
    renamed = {}
    for name, tensor in tensors.items():
        # DataParallel and torch.compile each wrap a network, and so prefix its names.
        layer, _, field = re.sub(r"^(module\.|_orig_mod\.)+", "", name).rpartition(".")
        for pattern, ours in rules:
            if match := re.fullmatch(pattern, layer):
                layer = ours(match) if callable(ours) else match.expand(ours)
                break
        # timm keeps some fully connected layers as convolutions.
        flat = layer.startswith(("summary.", "output")) and field == "weight"
        renamed[f"{layer}.{field}"] = tensor.flatten(1) if flat else tensor
    return renamed
