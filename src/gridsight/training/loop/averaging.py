"""Weight averaging: the mean of many steps' weights lies in a wider minimum than any one of them."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn


class Average:
    """Of a network's weights and batch norm statistics."""

    def __init__(self, network: nn.Module) -> None:
        self._live = {name: one for name, one in network.state_dict().items() if one.is_floating_point()}
        self._means: list[Tensor] = []
        self._steps = 0

    def add(self) -> None:
        live = list(self._live.values())
        self._means, self._steps = self._means or [one.clone() for one in live], self._steps + 1
        torch._foreach_lerp_(self._means, live, 1 / self._steps)

    def apply(self) -> None:
        """Put the means, if there are any, in the network."""
        for live, mean in zip(self._live.values(), self._means, strict=False):
            live.copy_(mean)

    def state(self) -> dict[str, Tensor]:
        means = dict(zip(self._live, self._means, strict=False))
        return {"steps": torch.tensor(self._steps), **means} if means else {}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        if state:
            self._steps = int(state["steps"])
            self._means = [torch.empty_like(one).copy_(state[name]) for name, one in self._live.items()]
