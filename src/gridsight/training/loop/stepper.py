"""One training step: a batch in passes, their gradients gathered over the team, and an update."""

import math
from collections.abc import Mapping
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware
from gridsight.core.errors import GridsightError
from gridsight.training.feeding.order import Part
from gridsight.training.feeding.tinting import tinted
from gridsight.training.loop.averaging import Average
from gridsight.training.loop.schedule import rate_share
from gridsight.training.loop.updater import Updater
from gridsight.training.recipes.settings import Recipe
from gridsight.training.storage.records import Standing
from gridsight.training.task import Batch, Phase, Task
from gridsight.training.team import Team


class _Objective(nn.Module):
    """A phase's total loss as one module, which is what DistributedDataParallel wraps."""

    def __init__(self, phase: Phase) -> None:
        super().__init__()
        self.network, self._losses = phase.network, phase.losses

    def forward(self, images: Tensor, *targets: Tensor) -> Tensor:
        return torch.stack(list(self._losses(images, targets).values())).sum()


class Stepper:
    _updater: Updater
    _held: bool
    _resting: bool
    """Whether the layers that learn have yet to be put in training mode."""

    def __init__(
        self, graph: Graph, task: Task, recipe: Recipe, hardware: Hardware, team: Team, seed: int
    ) -> None:
        self.graph, self.task, self.recipe, self.hardware = hardware.place(graph), task, recipe, hardware
        self.phases = task.phases(graph.network)
        self._team, self._seed = team, seed
        self._networks = nn.ModuleList(dict.fromkeys(phase.network for phase in self.phases))
        if recipe.batch_size < team.size:
            raise GridsightError(
                f"settings: a batch_size of {recipe.batch_size} cannot feed {team.size} devices"
            )
        passes = min(
            math.ceil(recipe.batch_size / team.size / recipe.pass_size), recipe.batch_size // team.size
        )
        self.parts = [
            Part(number, passes * team.size) for number in range(team.rank, passes * team.size, team.size)
        ]
        if recipe.batch_size < passes * team.size * max(phase.fewest_images for phase in self.phases):
            raise GridsightError(
                "settings: batch norm needs a batch_size of at least 2 for each device and pass"
            )
        self._average = Average(graph.network)
        self._enter(0)

    def batches(self, step: int) -> list[Batch]:
        """This rank's part of each pass, with its tints last. Safe to call from any thread."""
        batches = []
        for part in self.parts:
            batch = self.task.batch(step, part)
            batches.append(self.hardware.staged(*batch, self.task.tints.draw(step, part, len(batch[0]))))
        return batches

    def step(self, batches: list[Batch], standing: Standing) -> Tensor:
        """Update the weights, and return the loss. Only a detector's NMS waits for the device."""
        starts = [phase.start for phase in self.phases]
        if (position := sum(standing.done >= start for start in starts[1:])) != self._position:
            self._enter(position)
        if (held := standing.done < self.recipe.unfreezing) != self._held:
            self._choose_objective(held=held)
        if self._resting:
            self._networks.eval()
            self._updater.enter_training_mode()
            self._resting = False
        pairs = zip(self.parts, batches, strict=True)
        loss = torch.stack([self._gather_gradients(part, batch, standing) for part, batch in pairs]).sum()
        start, end = [*starts, 1][position : position + 2]
        scores = standing.scores(self.task.headline)
        self._updater.descend(
            rate_share(self.recipe.schedule, (standing.done - start) / (end - start), scores)
        )
        if standing.done > 1 - self.recipe.averaged_share:
            self._average.add()
        return loss

    def rest(self, *, for_good: bool) -> None:
        """Make `graph` the same on every rank and fit for prediction, until the next step or `for_good`."""
        if for_good:
            self._average.apply()
        self._team.share_buffers(self.graph)
        self._networks.eval()
        self._resting = True

    def is_finite(self) -> bool:
        sums = [tensor.sum() for tensor in self._networks.state_dict().values() if tensor.is_floating_point()]
        return bool(torch.stack(sums).isfinite().all())

    def state(self, *, with_optimiser: bool) -> dict[str, Tensor]:
        momenta = self._updater.state() if with_optimiser else {}
        return {
            "phase": torch.tensor(self._position),
            **self._networks.state_dict(prefix="networks."),
            **{f"optimiser.{name}": tensor for name, tensor in momenta.items()},
            **{f"average.{name}": tensor for name, tensor in self._average.state().items()},
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): one for name, one in state.items() if name.startswith(prefix)}

        self._networks.load_state_dict(under("networks."))
        self._enter(int(state["phase"]))
        self._updater.restore(under("optimiser."))
        self._average.restore(under("average."))

    def _enter(self, position: int) -> None:
        self._position, self._resting = position, True
        self._networks.requires_grad_(False)
        self._updater = Updater(self.phases[position], self.recipe)
        self._choose_objective(held=self.recipe.unfreezing > 0)

    def _choose_objective(self, *, held: bool) -> None:
        """Anew whenever other weights learn, since the ranks agree on those when it is made."""
        self._held = held
        self._updater.hold_back(held)
        objective = _Objective(self.phases[self._position])
        if self.recipe.compile:
            # A CUDA graph reuses its outputs' memory, which a second pass or a rank's sum would still need.
            objective.compile(mode="reduce-overhead" if self.parts[0].of == 1 else "default")
        self._objective = self._team.synchronised(objective, some_unused=len(self.phases) > 1)

    def _gather_gradients(self, part: Part, batch: Batch, standing: Standing) -> Tensor:
        # Seeded afresh, so that a checkpoint needs no generator's state, and passes and ranks are alike.
        seed = np.random.SeedSequence((self._seed, standing.steps, part.number)).generate_state(1, np.uint64)
        self.hardware.seed(int(seed[0]))
        pixels, *targets, tints = (tensor.to(self.hardware.device, non_blocking=True) for tensor in batch)
        images = self.graph.normalise(tinted(pixels, tints))
        images = self.phases[self._position].resized(images, standing.done)
        share = self._team.size * len(part.places(self.recipe.batch_size)) / self.recipe.batch_size
        # Only the last pass sends its gradients, which by then include the others'.
        with nullcontext() if part is self.parts[-1] else getattr(self._objective, "no_sync", nullcontext)():
            with self.hardware.autocast():
                loss = share * self._objective(images, *targets)
            loss.backward()
        return loss.detach()
