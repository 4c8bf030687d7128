"""Weights between files and networks. Nothing is pickled, and nothing in a file is ever run."""

from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

import torch
from torch import Tensor, nn

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.locate import locate
from gridsight.artifacts.model_file import StoredModel, safetensors_metadata
from gridsight.artifacts.slim_file import BACKBONE_PREFIX, HubBackbone
from gridsight.artifacts.tensors import load_tensors, save_tensors
from gridsight.core.card import NO_CLASSES, Card
from gridsight.core.errors import GridsightError
from gridsight.networks import Classifier, Network, backbone_spec, build_for, vgg
from gridsight.networks.timm_adapter import TimmBackbone

_STEP_COUNTER = "num_batches_tracked"
_REFERENCE = "reference_embedding"
"""What a timm network made of a test pattern when it was saved. Its code is not ours, and may change."""
_REFERENCE_TOLERANCE = 0.01


def save_model(graph: Graph, path: Path, *, temperature: float = 1) -> None:
    """A classifier's `temperature` is folded into its last layer, so that any runtime gets it."""
    tensors = graph.network.state_dict()
    for name in tensors.keys() & {"output.weight", "output.bias"}:
        tensors[name] = tensors[name] / temperature
    if isinstance(graph.network.backbone, TimmBackbone):
        tensors[_REFERENCE] = _reference_embedding(graph.network)
    save_tensors(tensors, graph.card.to_metadata(), path)


def save_slim_model(graph: Graph, path: Path) -> None:
    """In half precision, and without the backbone, which must still be the hub's that it started as."""
    backbone = HubBackbone.pinned(graph.card.provenance.weights or "scratch")
    published, tensors = _backbone_tensors(backbone), graph.network.state_dict()
    if not all(tensors.pop(name).equal(one) for name, one in published.items()):
        raise GridsightError(f"{path}: the backbone has been trained, so it cannot be left out; freeze it")
    tensors = {name: one.half() if one.is_floating_point() else one for name, one in tensors.items()}
    tensors[_REFERENCE] = _reference_embedding(graph.network)
    save_tensors(tensors, graph.card.to_metadata() | backbone.to_metadata(), path)


def load_graph(stored: StoredModel) -> Graph:
    """The stored model on the CPU, in evaluation mode."""
    card = stored.card
    stored.require_weights()
    with torch.device("meta"):  # Initialising VGG's weights only to replace them would take seconds.
        try:
            network = build_for(card)
        except GridsightError as error:
            raise GridsightError(f"{stored.path}: its card asks for {error}") from error
    tensors = load_tensors(stored.path)
    reference = tensors.pop(_REFERENCE, None)
    if stored.foreign:
        assert isinstance(network, Classifier)
        tensors = backbone_spec(card.architecture).weight_names(tensors, network)
        if card.classes == NO_CLASSES:
            width = network.output.in_features
            tensors |= {"output.weight": torch.zeros(1, width), "output.bias": torch.zeros(1)}
    elif backbone := HubBackbone.from_metadata(safetensors_metadata(stored.path), stored.path):
        tensors |= _backbone_tensors(backbone)
    difference = first_difference(network, tensors)
    if not difference:
        network = filled(_with_constants(network, card), tensors).eval()
        if reference is not None and not _agree(_reference_embedding(network), reference):
            difference = "it computes other features than when it was saved"
    if difference:
        advice = f"; install the timm that it was made with in place of {version('timm')}, or use its export"
        advice *= isinstance(network.backbone, TimmBackbone) and not stored.foreign
        raise GridsightError(f"{stored.path}: does not hold a {card.architecture} ({difference}){advice}")
    return Graph(network, card).eval()


def fill_pretrained(network: Network, name: str, *, with_output: bool) -> None:
    """Copy the published weights of the classifier `name` into those layers of `network` that it has too."""
    source = load_graph(locate(name)).network.state_dict()
    for key, slot in network.state_dict().items():
        if key not in source or (key.startswith("output.") and not with_output):
            continue
        tensor = vgg.for_window(source[key], slot.shape[1]) if key == "summary.fc6.weight" else source[key]
        if tensor.shape == slot.shape:
            slot.copy_(tensor)
        elif not key.startswith("output."):
            raise GridsightError(f"{name}: its published weights do not fit these settings; leave them out")


def first_difference(network: nn.Module, tensors: Mapping[str, Tensor]) -> str | None:
    """Why `tensors` are not exactly the weights of `network`, or None if they are."""
    wanted = network.state_dict()
    for name, slot in wanted.items():
        if name not in tensors:
            # Files from before PyTorch counted batch norm's steps are otherwise whole.
            if not name.endswith(_STEP_COUNTER):
                return f"{name} is missing"
        elif tensors[name].shape != slot.shape:
            return f"{name} has shape {tuple(tensors[name].shape)}, not {tuple(slot.shape)}"
    return next((f"{name} is unexpected" for name in tensors if name not in wanted), None)


def filled(network: Network, tensors: Mapping[str, Tensor]) -> Network:
    """`network`, built on the meta device, holding its own copy of `tensors` in its own precision."""
    state = {
        name: tensors.get(name, torch.tensor(0)).to(slot.dtype, copy=True)
        for name, slot in network.state_dict().items()
    }
    network.load_state_dict(state, assign=True)
    return network


def _backbone_tensors(backbone: HubBackbone) -> dict[str, Tensor]:
    return load_graph(locate(backbone.repository)).network.backbone.state_dict(prefix=BACKBONE_PREFIX)


def _with_constants(network: Network, card: Card) -> Network:
    """`network`, built again off the meta device if it works out tensors that no file holds."""
    saved = network.state_dict()
    unsaved = any(name not in saved for name, _ in network.named_buffers()) or any(
        isinstance(value, Tensor) for layer in network.modules() for value in vars(layer).values()
    )
    with torch.random.fork_rng(devices=[]):
        return build_for(card) if unsaved else network


def _reference_embedding(network: Network) -> Tensor:
    side, device = network.backbone.fixed_size or 128, next(network.parameters()).device
    pattern = (torch.arange(3 * side * side) * 7919 % 251 / 125 - 1).view(1, 3, side, side)
    modes = {layer: layer.training for layer in network.modules()}
    with torch.no_grad(), torch.autocast(device.type, enabled=False):
        embedding = network.eval().forward_with_features(pattern.to(device))[-1]
    for layer, training in modes.items():
        layer.training = training
    return embedding


def _agree(found: Tensor, stored: Tensor) -> bool:
    return found.shape == stored.shape and bool(
        (found - stored).norm() <= _REFERENCE_TOLERANCE * stored.norm()
    )
