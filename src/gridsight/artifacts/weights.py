"""Weights between files and networks. Nothing is pickled, and nothing in a file is ever run."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from gridsight.artifacts.foreign import translate
from gridsight.artifacts.graph import Graph
from gridsight.artifacts.model_file import StoredModel
from gridsight.core.errors import GridsightError
from gridsight.core.files import replacing
from gridsight.networks import Classifier, Network, build_for

_STEP_COUNTER = "num_batches_tracked"


def save_model(graph: Graph, path: Path) -> None:
    save_tensors(graph.network.state_dict(), graph.card.to_metadata(), path)


def save_tensors(tensors: Mapping[str, Tensor], header: dict[str, str], path: Path) -> None:
    with replacing(path, durable=True) as scratch:
        scratch.write_bytes(save({name: one.cpu().contiguous() for name, one in tensors.items()}, header))


def load_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise GridsightError(f"{path}: is damaged ({error})") from error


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
    if stored.foreign:
        assert isinstance(network, Classifier)
        tensors = translate(tensors, card.architecture, network)
    if difference := first_difference(network, tensors):
        raise GridsightError(f"{stored.path}: does not hold a {card.architecture} ({difference})")
    return Graph(filled(network, tensors), card).eval()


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
