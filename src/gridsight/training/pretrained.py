"""Where a run starts: its architecture, its pretrained weights, and which of them carry over."""

import logging
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from gridsight.artifacts.bare_weights import DETR, is_bare_checkpoint, load_checkpoint, load_detr_backbone
from gridsight.artifacts.graph import Graph
from gridsight.artifacts.locate import locate
from gridsight.artifacts.weights import load_graph
from gridsight.core.card import Card, TaskName, task_of
from gridsight.core.detector import DETECTOR_PREFIX, PRETRAINED_DETECTOR
from gridsight.core.errors import GridsightError
from gridsight.core.model_names import DINOV2, has_weights, in_catalog, is_timm, require_in_catalog, split_tag
from gridsight.networks import Network, backbone_spec, vgg

log = logging.getLogger("gridsight")

DEFAULT_MODELS: dict[TaskName, str] = {"classification": "densenet121", "detection": "rfcn_resnet18"}
_SEEDING = ("backbone.stages.0.", "backbone.stages.1.", "backbone.stages.2.", "summary.", "output.")
"""A's first four convolutions and its fully connected layers. They have the same names in B to E."""


@dataclass(frozen=True)
class Pretrained:
    architecture: str
    """Of the network to train, which may be a detector on the weights' backbone."""
    graph: Graph | None = None
    """None to start from scratch."""
    name: str | None = None

    @property
    def card(self) -> Card | None:
        return self.graph.card if self.graph else None

    @property
    def backbone(self) -> str:
        return self.architecture.removeprefix(DETECTOR_PREFIX)


def starting_card(weights: str | None) -> Card | None:
    """The card of the weights that the user named, if they have one. It says what they have learned from."""
    if weights is None or weights in ("none", DETR) or is_bare_checkpoint(Path(weights)):
        return None
    return locate(weights).card


def load_pretrained(task: TaskName, model: str | None, weights: str | None) -> Pretrained:
    """`model` is a catalog name with an optional `.tag`. `weights` is a model, a checkpoint or `none`."""
    if model == PRETRAINED_DETECTOR:
        raise GridsightError(f"{model}: names trained weights, not a network; use --weights {model} instead")
    architecture, tag = split_tag(model or DEFAULT_MODELS[task])
    require_in_catalog(architecture)
    backbone = architecture.removeprefix(DETECTOR_PREFIX)
    prefix = DETECTOR_PREFIX if task == "detection" else ""
    if prefix and not in_catalog(prefix + backbone):
        raise GridsightError(f"{architecture}: is for 32-pixel images, and cannot carry a detector")
    if prefix and (backbone == DINOV2 or is_timm(backbone)):
        architecture = prefix + backbone
    if task_of(architecture) != task:
        raise GridsightError(
            f"{architecture}: the data is labelled for {task}, which needs {prefix}{backbone}"
        )
    if tag and (weights is not None or not has_weights(backbone)):
        raise GridsightError(f"{model}: the tag '{tag}' names weights that would not be used; leave it out")
    if weights == "none":
        return Pretrained(architecture)
    if weights is None and not has_weights(backbone):
        log.info("%s has no published weights, so it is trained from scratch", backbone)
        return Pretrained(architecture)
    if weights == DETR:
        graph, name = load_detr_backbone(), DETR
    elif weights is not None and is_bare_checkpoint(Path(weights)):
        graph, name = load_checkpoint(Path(weights)), Path(weights).name
    else:
        stored = locate(weights or (f"{backbone}.{tag}" if tag else backbone))
        graph, name = load_graph(stored), stored.name
    theirs = graph.card.architecture.removeprefix(DETECTOR_PREFIX)
    if model is not None and architecture in backbone_spec(theirs).seeds:
        return Pretrained(architecture, graph, name)
    if model is not None and theirs != backbone:
        raise GridsightError(f"{name}: holds a {theirs}, not the {backbone} that was asked for")
    require_in_catalog(prefix + theirs)
    return Pretrained(prefix + theirs, graph, name)


def load_if_available(name: str) -> Graph | None:
    """Published weights that a run can do without. None if they are neither cached nor within reach."""
    try:
        return load_graph(locate(name))
    except GridsightError as error:
        log.warning("Going on without %s", error)
        return None


def transfer_weights(source: Graph, network: Network, card: Card) -> None:
    """Copy weights from `source` into `network`, which was built for `card`."""
    slots = network.state_dict()
    seeding = card.architecture in backbone_spec(source.card.architecture).seeds
    if source.card.detector and _layout(source.network) != _layout(network):
        log.warning("This recipe's detector has other layers than the starting one, so some begin untrained")
    for name, tensor in source.network.state_dict().items():
        if name not in slots or (seeding and not name.startswith(_SEEDING)):
            continue
        if name.startswith(("output.", "score_maps.")):
            tensor = _for_classes(tensor, source.card, card.names)
        elif name == "summary.fc6.weight":
            tensor = vgg.for_window(tensor, slots[name].shape[1])
        if tensor is not None and slots[name].shape == tensor.shape:
            slots[name].copy_(tensor)


def _for_classes(tensor: Tensor, source: Card, names: list[str]) -> Tensor | None:
    """A last layer's weights or biases for the classes `names`, or None if it should begin untrained."""
    known = source.class_indices()
    if source.detector is None:
        # A trained class among untrained ones would win every image, so all carry over or none.
        return tensor[[known[name] for name in names]] if source.knows(names) else None
    known = {name.casefold(): index for name, index in known.items()} | known
    indices = [known.get(name, known.get(name.casefold())) for name in names]
    if all(index is None for index in indices):
        return None
    # The background's maps come first. A new class begins as the mean class: an object, but a doubtful one.
    background, *classes = tensor.chunk(1 + len(source.classes))
    mean = torch.stack(classes).mean(0)
    return torch.cat([background, *(mean if index is None else classes[index] for index in indices)])


def _layout(detector: Network) -> dict[str, tuple[int, ...]]:
    """The shapes of the tensors that do not depend on the classes."""
    tensors = detector.state_dict().items()
    return {name: tensor.shape for name, tensor in tensors if not name.startswith("score_maps.")}
