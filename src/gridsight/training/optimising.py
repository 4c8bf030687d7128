"""One update of the weights: which are trained, at what rate, and how."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from gridsight.networks import RFCN, Network
from gridsight.training.recipes import Recipe

_HELD_UNTIL = 0.25
"""The fraction of a run after which the rate starts to fall."""
_WIDEST_FOR_MUON = 256
"""Orthogonalising costs the square of a layer's width. On a CPU, wider layers do not repay it."""
_MUON_RATE_FACTOR = 2


class Updater:
    """Owns the optimisers of a network that is already on its device, channels last."""

    def __init__(self, network: Network, recipe: Recipe) -> None:
        self._network, self._recipe = network, recipe
        self._frozen = network.backbone.stages[: recipe.frozen_stages].requires_grad_(False)
        self._trained = [weights for weights in network.parameters() if weights.requires_grad]
        self._matrices: dict[Tensor, Tensor] = {}
        settings = recipe.optimiser
        in_backbone = set(network.backbone.parameters())
        orthogonalised = _muon_weights(network) if settings.name == "muon" else set()
        adamw: dict[tuple[float, float], list[Tensor]] = defaultdict(list)
        muon: dict[tuple[float, float], list[Tensor]] = defaultdict(list)
        for weights in self._trained:
            rate = settings.rate * (settings.backbone_share if weights in in_backbone else 1)
            if weights in orthogonalised:
                # torch's Muon takes only matrices, so it is given a view of the kernel's own memory.
                self._matrices[weights] = _as_matrix(weights.detach())
                muon[_MUON_RATE_FACTOR * rate, settings.weight_decay].append(self._matrices[weights])
            else:  # Biases and batch norm's scales are not decayed.
                adamw[rate, settings.weight_decay * (weights.ndim > 1)].append(weights)
        self._optimisers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(_groups(adamw), betas=(0.9, 0.99), fused=True)
        ]
        if muon:
            self._optimisers.append(
                torch.optim.Muon(_groups(muon), momentum=0.9, ns_steps=3, adjust_lr_fn="match_rms_adamw")
            )

    def enter_training_mode(self) -> None:
        self._network.train()
        self._frozen.eval()
        if self._recipe.frozen_norm:
            for layer in self._network.backbone.modules():
                if isinstance(layer, nn.BatchNorm2d):
                    layer.eval()

    def descend(self, loss: Tensor, done: float) -> None:
        """Step against `loss`, at the rate for the fraction `done` of the run."""
        loss.backward()
        nn.utils.clip_grad_norm_(self._trained, self._recipe.optimiser.clip, foreach=True)
        for weights, matrix in self._matrices.items():
            assert weights.grad is not None
            matrix.grad, weights.grad = _as_matrix(weights.grad), None
        share = rate_share(done, self._recipe.optimiser.warmup)
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * share
            optimiser.step()
            optimiser.zero_grad()


def rate_share(done: float, warmup: float) -> float:
    """The share of the peak rate at the fraction `done` of a run."""
    rising = max(done / warmup, 0.01) if warmup else 1
    return min(rising, 1, (1 - done) / (1 - _HELD_UNTIL))


def _muon_weights(network: Network) -> set[Tensor]:
    """Hidden convolutions: not the first, which reads pixels, nor those whose outputs are the answer."""
    hidden: list[nn.Module] = [network.backbone.stages[1:]]
    if isinstance(network, RFCN):
        hidden += [network.neck, network.proposer.hidden]
    kernels = (layer.weight for part in hidden for layer in part.modules() if isinstance(layer, nn.Conv2d))
    return {kernel for kernel in kernels if min(len(kernel), kernel[0].numel()) <= _WIDEST_FOR_MUON}


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)


def _groups(by_rate_and_decay: dict[tuple[float, float], list[Tensor]]) -> list[dict[str, Any]]:
    return [
        {"params": weights, "peak": rate, "weight_decay": decay}
        for (rate, decay), weights in by_rate_and_decay.items()
    ]
