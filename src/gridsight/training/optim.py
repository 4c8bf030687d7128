"""Optimisation: which weights learn, the optimisers, the learning-rate schedules and weight averaging."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from gridsight.core.errors import GridsightError
from gridsight.networks import Network
from gridsight.training.recipes.schema import OptimizerSettings, Recipe, Schedule
from gridsight.training.tasks.base import Phase

_WIDEST_FOR_MUON = 256
"""Orthogonalising costs the square of a layer's width. On a CPU, wider layers do not repay it."""
_MUON_RATE_FACTOR = 2
_NEWTON_SCHULZ, _NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 3
_ADAMW_UPDATE_RMS = 0.2
_HELD_UNTIL = 0.25
"""The fraction of a run after which a `linear` learning rate starts to fall."""
_CUT = 0.1


class Optimizer:
    """The optimisers of one phase as one. Its network is already on its device, channels last."""

    def __init__(self, phase: Phase, recipe: Recipe, *, bf16: bool = False) -> None:
        network, settings = phase.network, recipe.optimiser
        self._phase, self._settings = phase, settings
        stages = list(network.backbone.stages[: recipe.frozen_stages])
        norms = [layer for layer in network.backbone.modules() if isinstance(layer, nn.BatchNorm2d)]
        self._evaluated = [*stages, *(norms if recipe.frozen_norm != "none" else ())]
        network.requires_grad_(False)
        nn.ModuleList(phase.trained).requires_grad_(True)
        nn.ModuleList([*stages, *(norms if recipe.frozen_norm == "all" else ())]).requires_grad_(False)

        self._trained = [weights for weights in network.parameters() if weights.requires_grad]
        next_stage = network.backbone.stages[recipe.frozen_stages : recipe.frozen_stages + 1]
        self._next_stage = [weights for weights in next_stage.parameters() if weights.requires_grad]
        in_backbone = set(nn.ModuleList(network.pretrained_parts()).parameters())
        last_first = enumerate(reversed(network.backbone.stages))
        stages_after = {weights: after for after, stage in last_first for weights in stage.parameters()}
        orthogonalised = _muon_weights(network) if settings.name == "muon" else set()
        plain: dict[tuple[float, float], list[Tensor]] = defaultdict(list)
        muon: dict[tuple[float, float], list[Tensor]] = defaultdict(list)
        for name, weights in network.named_parameters():
            if not weights.requires_grad:
                continue
            rate = settings.rate * (settings.backbone_share if weights in in_backbone else 1)
            rate *= settings.layer_decay ** stages_after.get(weights, 0)
            rate *= settings.bias_share if name.endswith("bias") else 1
            if weights in orthogonalised:
                muon[_MUON_RATE_FACTOR * rate, settings.weight_decay].append(weights)
            else:
                plain[rate, settings.weight_decay * (weights.ndim > 1 or settings.decay_all)].append(weights)
        self._optimisers = [_plain_optimiser(_groups(plain), settings)]
        if muon:
            self._optimisers.append(Muon(_groups(muon), settings.momentum, bf16=bf16))

    def train_mode(self) -> None:
        """For the layers that learn. The caller has put all others in evaluation mode."""
        nn.ModuleList(self._phase.trained).train()
        nn.ModuleList(self._evaluated).eval()

    def freeze_next_stage(self, frozen: bool) -> None:
        """Whether the first stage that is not frozen for good is frozen for now."""
        for weights in self._next_stage:
            weights.requires_grad_(not frozen)

    def scale_learning_rates(self, factor: float) -> None:
        """Set each group's to `factor` times its peak."""
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * factor

    def step(self) -> None:
        """Clip the accumulated gradients, update the weights, and clear the gradients."""
        if self._settings.clip:
            nn.utils.clip_grad_norm_(self._trained, self._settings.clip)
        for optimiser in self._optimisers:
            optimiser.step()
            optimiser.zero_grad()

    def state_dict(self) -> dict[str, Tensor]:
        """Momenta and step counts, named `position.field`."""
        return {
            f"{position}.{field}": value
            for position, (optimiser, weights) in enumerate(self._slots())
            for field, value in optimiser.state[weights].items()
        }

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        slots = self._slots()
        for name, value in state.items():
            position, field = name.split(".")
            optimiser, weights = slots[int(position)]
            # A fused optimiser walks its state and the weights together, so their layouts must be the same.
            like_weights = value.shape == weights.shape
            home = (
                torch.empty_like(weights) if like_weights else torch.empty_like(value, device=weights.device)
            )
            optimiser.state[weights][field] = home.copy_(value)

    def _slots(self) -> list[tuple[torch.optim.Optimizer, Tensor]]:
        return [
            (optimiser, weights)
            for optimiser in self._optimisers
            for group in optimiser.param_groups
            for weights in group["params"]
        ]


class Muon(torch.optim.Optimizer):
    """Jordan's Muon for convolution kernels, with Nesterov momentum and updates of AdamW's size.

    PyTorch's own always orthogonalises in bf16, which is 17 times slower where that is not native.
    """

    def __init__(self, groups: list[dict[str, Any]], momentum: float, *, bf16: bool) -> None:
        super().__init__(groups, {})
        self._momentum, self._dtype = momentum, torch.bfloat16 if bf16 else torch.float32

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for kernel in group["params"]:
                if kernel.grad is None:
                    continue
                weights, gradient, state = _as_matrix(kernel), _as_matrix(kernel.grad), self.state[kernel]
                if not state:
                    state["momentum_buffer"] = torch.zeros_like(gradient)
                momentum = state["momentum_buffer"].lerp_(gradient, 1 - self._momentum)
                update = _orthogonalised(gradient.lerp(momentum, self._momentum).to(self._dtype))
                weights.mul_(1 - group["lr"] * group["weight_decay"])
                weights.add_(update, alpha=-group["lr"] * (_ADAMW_UPDATE_RMS * math.sqrt(max(weights.shape))))


def _as_matrix(kernel: Tensor) -> Tensor:
    """A view of a channels-last kernel's own memory."""
    return kernel.permute(0, 2, 3, 1).view(len(kernel), -1)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """With its singular values brought near 1 by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


def _plain_optimiser(groups: list[dict[str, Any]], settings: OptimizerSettings) -> torch.optim.Optimizer:
    if settings.name != "sgd":
        fused = all(group["params"][0].device.type in ("cpu", "cuda") for group in groups)
        return torch.optim.AdamW(groups, betas=(settings.momentum, 0.99), fused=fused)
    if settings.nesterov and not settings.momentum:
        raise GridsightError("settings: optimiser.nesterov needs a momentum above 0")
    return torch.optim.SGD(groups, momentum=settings.momentum, nesterov=settings.nesterov, foreach=True)


def _muon_weights(network: Network) -> set[Tensor]:
    kernels = (
        layer.weight
        for part in network.hidden_parts()
        for layer in part.modules()
        if isinstance(layer, nn.Conv2d) and layer.groups == 1
    )
    return {kernel for kernel in kernels if min(len(kernel), kernel[0].numel()) <= _WIDEST_FOR_MUON}


def _groups(by_rate_and_decay: dict[tuple[float, float], list[Tensor]]) -> list[dict[str, Any]]:
    return [
        {"params": weights, "peak": rate, "weight_decay": decay}
        for (rate, decay), weights in by_rate_and_decay.items()
    ]


def learning_rate_factor(schedule: Schedule, progress: float, scores: Sequence[float]) -> float:
    """The fraction of the peak learning rate at this point of a run, after the validation `scores` so far."""
    rising = max(progress / schedule.warmup, 0.01) if schedule.warmup else 1
    if schedule.shape == "linear":
        return min(rising, 1, (1 - progress) / (1 - _HELD_UNTIL))
    if schedule.shape == "steps":
        return min(rising, _CUT ** sum(progress >= cut for cut in schedule.cuts))
    plateaus, _ = _plateaus(scores, schedule.patience)
    return min(rising, _CUT ** min(plateaus, schedule.most_cuts))


def validations_until_stop(schedule: Schedule, scores: Sequence[float]) -> float:
    """How many more validations would end the run, if none of them were better."""
    if schedule.shape != "plateau" or not schedule.stop:
        return math.inf
    plateaus, waited = _plateaus(scores, schedule.patience)
    return (schedule.most_cuts + 1 - plateaus) * schedule.patience - waited + (not scores)


def _plateaus(scores: Sequence[float], patience: int) -> tuple[int, int]:
    """How many there have been, and how many validations the next has lasted so far."""
    count, waited, best = 0, 0, -math.inf
    for score in scores:
        waited, best = (0, score) if score > best else (waited + 1, best)
        if waited == patience:
            count, waited = count + 1, 0
    return count, waited


class WeightAverage:
    """The mean of many steps' weights and batch norm statistics, which lies in a wider minimum."""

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

    def state_dict(self) -> dict[str, Tensor]:
        means = dict(zip(self._live, self._means, strict=False))
        return {"steps": torch.tensor(self._steps), **means} if means else {}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        if state:
            self._steps = int(state["steps"])
            self._means = [torch.empty_like(one).copy_(state[name]) for name, one in self._live.items()]
