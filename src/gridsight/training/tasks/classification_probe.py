"""The linear probe: a new last layer is solved for on the starting features, before anything else is trained.

One look at each image gives most of the final accuracy, and spares the trained layers the large, random
gradients that an untrained head would send them.
"""

import itertools
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware
from gridsight.core.threads import map_ahead
from gridsight.data import Split
from gridsight.networks import Classifier

_IMAGES_AT_ONCE = 8
_DECAY = 5.0
"""For the sum of the images' losses, on features of unit variance."""
_ITERATIONS = 40


def solve_head(
    graph: Graph,
    split: Split,
    resized: Callable[[Tensor], Tensor],
    loss: Callable[[Tensor, Tensor], Tensor],
    hardware: Hardware,
    deadline: float,
) -> Callable[[], float]:
    """Fit `output` to as many of `split`'s images, in order, as there is time for before `deadline`.

    They are `resized` as the first step's will be.
    `loss` takes (N, classes) logits and ones for the classes that each image has.
    Returns a function that solves again, for the share of the loss that the layer removes on unseen images.
    """
    network = hardware.place(graph).eval().network
    assert isinstance(network, Classifier)
    squares = (one.pixels for one in map_ahead(graph.card.resize.prepare, split.paths))
    embeddings: list[Tensor] = []
    while (some := list(itertools.islice(squares, _IMAGES_AT_ONCE))) and (
        not embeddings or time.monotonic() < deadline
    ):
        with torch.no_grad(), hardware.autocast():
            pixels = torch.from_numpy(np.stack(some)).to(hardware.device)
            embeddings.append(network.embed(resized(graph.normalise(pixels))).float())
    features = torch.cat(embeddings)
    present = split.presence(split.labels, len(graph.card.classes))[: len(features)]
    mean, deviation = features.mean(0), features.var(0, correction=0).mean().sqrt().clamp(min=1e-3)
    features, targets = (features - mean) / deviation, features.new_tensor(present)
    weight, bias = _solve(features, targets, loss)
    with torch.no_grad():
        network.output.weight.copy_(weight / deviation)
        network.output.bias.copy_(bias - weight @ mean / deviation)
    return partial(_explained, features, targets, loss)


def _explained(features: Tensor, present: Tensor, loss: Callable[[Tensor, Tensor], Tensor]) -> float:
    if not (unseen := len(features) // 4):
        return 0
    weight, bias = _solve(features[unseen:], present[unseen:], loss)
    seeing = loss(features[:unseen] @ weight.T + bias, present[:unseen])
    return 1 - float(seeing / loss(bias.expand(unseen, -1), present[:unseen]))


def _solve(
    features: Tensor, present: Tensor, loss: Callable[[Tensor, Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    weight = features.new_zeros((present.shape[1], features.shape[1]), requires_grad=True)
    bias = features.new_zeros(present.shape[1], requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [weight, bias], max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        optimiser.zero_grad()
        penalty = _DECAY * weight.square().sum() + bias.square().sum() / _DECAY
        total = loss(features @ weight.T + bias, present) + penalty / len(features)
        total.backward()
        return total

    optimiser.step(objective)
    return weight.detach(), bias.detach()
