"""The linear probe: a new last layer is solved for on the starting features, before anything else is trained.

One look at each image gives most of the final accuracy, and spares the trained layers the large, random
gradients that an untrained head would send them.
"""

import time
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

_DECAY = 50.0
"""For the sum of the images' losses, on features of unit variance."""
_ITERATIONS = 40


def gather_until(batches: Iterable[Tensor], deadline: float, fewest: int) -> Tensor:
    """The rows of as many `batches` as are made by `deadline`, a `time.monotonic` reading, or `fewest`."""
    gathered, rows = [], 0
    for batch in batches:
        gathered.append(batch)
        if (rows := rows + len(batch)) >= fewest and time.monotonic() >= deadline:
            break
    return torch.cat(gathered)


def fit_head(
    head: nn.Linear, features: Tensor, present: Tensor, loss: Callable[[Tensor, Tensor], Tensor]
) -> None:
    """Set `head` to the regularised minimum of `loss`, which takes its logits and (N, classes) `present`."""
    mean, deviation = features.mean(0), features.var(0, correction=0).mean().sqrt().clamp(min=1e-3)
    weight, bias = _solve((features - mean) / deviation, present, loss)
    with torch.no_grad():
        head.weight.copy_(weight / deviation)
        head.bias.copy_(bias - weight @ mean / deviation)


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
