"""One update of the weights: which are trained, at what rate, and how."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from gridsight.core.errors import GridsightError
from gridsight.networks import Network
from gridsight.training.recipes.settings import Optimiser, Recipe
from gridsight.training.task import Phase

_WIDEST_FOR_MUON = 256
"""Orthogonalising costs the square of a layer's width. On a CPU, wider layers do not repay it."""
_MUON_RATE_FACTOR = 2


class Updater:
    """Owns the optimisers for one phase, whose network is already on its device, channels last."""

    def __init__(self, phase: Phase, recipe: Recipe) -> None:
        network, settings = phase.network, recipe.optimiser
        self._phase, self._settings = phase, settings
        stages = list(network.backbone.stages[: recipe.frozen_stages])
        norms = [layer for layer in network.backbone.modules() if isinstance(layer, nn.BatchNorm2d)]
        self._evaluated = [*stages, *(norms if recipe.frozen_norm != "none" else ())]
        network.requires_grad_(False)
        nn.ModuleList(phase.trained).requires_grad_(True)
        nn.ModuleList([*stages, *(norms if recipe.frozen_norm == "all" else ())]).requires_grad_(False)

        self._trained = [weights for weights in network.parameters() if weights.requires_grad]
        late = network.backbone.stages[recipe.frozen_stages : recipe.frozen_stages + 1]
        self._late = [weights for weights in late.parameters() if weights.requires_grad]
        self._matrices: dict[Tensor, Tensor] = {}
        in_backbone = set(nn.ModuleList(network.pretrained_parts()).parameters())
        orthogonalised = _muon_weights(network) if settings.name == "muon" else set()
        plain: dict[tuple[float, float], list[Tensor]] = defaultdict(list)
        muon: dict[tuple[float, float], list[Tensor]] = defaultdict(list)
        for name, weights in network.named_parameters():
            if not weights.requires_grad:
                continue
            rate = settings.rate * (settings.backbone_share if weights in in_backbone else 1)
            rate *= settings.bias_share if name.endswith("bias") else 1
            if weights in orthogonalised:
                # torch's Muon takes only matrices, so it is given a view of the kernel's own memory.
                self._matrices[weights] = _as_matrix(weights.detach())
                muon[_MUON_RATE_FACTOR * rate, settings.weight_decay].append(self._matrices[weights])
            else:
                plain[rate, settings.weight_decay * (weights.ndim > 1 or settings.decay_all)].append(weights)
        self._optimisers = [_plain_optimiser(_groups(plain), settings)]
        if muon:
            self._optimisers.append(
                torch.optim.Muon(
                    _groups(muon), momentum=settings.momentum, ns_steps=3, adjust_lr_fn="match_rms_adamw"
                )
            )

    def enter_training_mode(self) -> None:
        """For the layers that learn. The caller has put all others in evaluation mode."""
        nn.ModuleList(self._phase.trained).train()
        nn.ModuleList(self._evaluated).eval()

    def hold_back(self, held: bool) -> None:
        """Whether the first stage that is not frozen for good is frozen for now."""
        for weights in self._late:
            weights.requires_grad_(not held)

    def descend(self, share: float) -> None:
        """Step against the gathered gradients, at this `share` of the peak rate, and clear them."""
        if self._settings.clip:
            nn.utils.clip_grad_norm_(self._trained, self._settings.clip, foreach=True)
        for weights, matrix in self._matrices.items():
            if weights.grad is not None:
                matrix.grad, weights.grad = _as_matrix(weights.grad), None
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * share
            optimiser.step()
            optimiser.zero_grad()

    def state(self) -> dict[str, Tensor]:
        """Momenta and step counts, named `position.field`."""
        return {
            f"{position}.{field}": value
            for position, (optimiser, weights) in enumerate(self._slots())
            for field, value in optimiser.state[weights].items()
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        slots = self._slots()
        for name, value in state.items():
            position, field = name.split(".")
            optimiser, weights = slots[int(position)]
            # A fused optimiser walks its state and the weights together, so their layouts must be the same.
            home = torch.empty_like(weights) if value.ndim else torch.empty_like(value, device=weights.device)
            optimiser.state[weights][field] = home.copy_(value)

    def _slots(self) -> list[tuple[torch.optim.Optimizer, Tensor]]:
        return [
            (optimiser, weights)
            for optimiser in self._optimisers
            for group in optimiser.param_groups
            for weights in group["params"]
        ]


def _plain_optimiser(groups: list[dict[str, Any]], settings: Optimiser) -> torch.optim.Optimizer:
    if settings.name != "sgd":
        return torch.optim.AdamW(groups, betas=(settings.momentum, 0.99), fused=True)
    if settings.nesterov and not settings.momentum:
        raise GridsightError("settings: optimiser.nesterov needs a momentum above 0")
    return torch.optim.SGD(groups, momentum=settings.momentum, nesterov=settings.nesterov, foreach=True)


def _muon_weights(network: Network) -> set[Tensor]:
    kernels = (
        layer.weight
        for part in network.hidden_parts()
        for layer in part.modules()
        if isinstance(layer, nn.Conv2d)
    )
    return {kernel for kernel in kernels if min(len(kernel), kernel[0].numel()) <= _WIDEST_FOR_MUON}


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)


def _groups(by_rate_and_decay: dict[tuple[float, float], list[Tensor]]) -> list[dict[str, Any]]:
    return [
        {"params": weights, "peak": rate, "weight_decay": decay}
        for (rate, decay), weights in by_rate_and_decay.items()
    ]
