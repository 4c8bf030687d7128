"""The one training loop, and its step."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext

import numpy as np
import torch
from torch import Tensor, nn

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware, keeping_freed_memory
from gridsight.core.errors import GridsightError, Interrupted, NotFinite, UnreadableImage
from gridsight.core.threads import map_ahead
from gridsight.inference.calibration import calibrate
from gridsight.inference.evaluation import EvaluationOutputs
from gridsight.training.budget import Budget
from gridsight.training.callbacks import Callback, LossCurve, Step, deferring_signals
from gridsight.training.checkpoint import Checkpointer, TrainState
from gridsight.training.distributed import ProcessGroup
from gridsight.training.optim import Optimizer, WeightAverage, learning_rate_factor, validations_until_stop
from gridsight.training.recipes.schema import Recipe
from gridsight.training.sampling import MicroBatch, micro_batches
from gridsight.training.tasks.base import Batch, Phase, Task
from gridsight.training.validation import Validator


class Trainer:
    """Trains `graph` in place. With no `validator` or `checkpointer`, it only takes steps."""

    optimizer: Optimizer

    def __init__(
        self,
        graph: Graph,
        task: Task,
        recipe: Recipe,
        hardware: Hardware,
        *,
        seed: int = 0,
        group: ProcessGroup | None = None,
        state: TrainState | None = None,
        validator: Validator | None = None,
        checkpointer: Checkpointer | None = None,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        self.graph, self.task, self.recipe, self.hardware = hardware.place(graph), task, recipe, hardware
        self.seed, self.group, self.state = seed, group or ProcessGroup(), state or TrainState()
        self.validator, self.checkpointer = validator, checkpointer
        self.best_outputs: EvaluationOutputs | None = None
        """The best model's on `val`, unless it was validated before the run was resumed."""
        self._loss_curve = LossCurve()
        self._callbacks = [self._loss_curve, *callbacks]
        self._stop_requested = False

        self._phases = task.phases(graph.network)
        self._networks = nn.ModuleList(dict.fromkeys(phase.network for phase in self._phases))
        self._micro_batches = micro_batches(recipe.batch_size, recipe.pass_size, self.group)
        if recipe.batch_size < self._micro_batches[0].of * max(one.fewest_images for one in self._phases):
            raise GridsightError("settings: batch norm needs a batch_size of at least 2 for each micro-batch")
        self._average = WeightAverage(graph.network)
        self._start_phase(0)
        if checkpointer and self.state.steps:
            checkpointer.restore(self)

    def stop(self) -> None:
        """End the run after this step, as if its budget were spent."""
        self._stop_requested = True

    def fit(self, budget: Budget) -> None:
        """Step and validate, from where `state` stands, until `budget` is spent."""
        # A CPU's cores are all busy with the step, and more loaders would only interrupt it.
        loaders = 1 if self.hardware.device.type == "cpu" else None
        with ExitStack() as stack:
            stack.enter_context(self.hardware.own_generators())
            stack.enter_context(keeping_freed_memory())
            signals = stack.enter_context(deferring_signals()) if self.checkpointer else []
            steps = itertools.count(self.state.steps)
            loader = stack.enter_context(closing(map_ahead(self.load_batch, steps, workers=loaders)))
            for callback in self._callbacks:
                callback.on_train_start(self)
                stack.callback(callback.on_train_end, self)
            try:
                while not self._is_over():
                    if self._validation_is_due():
                        self.validate()
                    else:
                        step = self.train_step(next(loader))
                        for callback in self._callbacks:
                            callback.on_step(self, step)
                    self._advance(budget, max(signals, default=0))
            except UnreadableImage:
                if self.checkpointer:
                    self.checkpointer.save(self)
                raise
        if not self.validator:
            self.enter_eval_mode()

    def load_batch(self, step: int) -> list[Batch]:
        """This rank's micro-batches of a step. Safe to call from any thread."""
        return [self.hardware.staged(*self.task.load(step, one)) for one in self._micro_batches]

    def train_step(self, batch: list[Batch]) -> Step:
        """Accumulate the micro-batches' gradients, and update the weights."""
        state, recipe = self.state, self.recipe
        self._enter_train_mode()
        losses = [self._backward(*pair) for pair in zip(self._micro_batches, batch, strict=True)]
        start, end = [*(phase.start for phase in self._phases), 1][self._phase : self._phase + 2]
        factor = learning_rate_factor(recipe.schedule, (state.progress - start) / (end - start), self.scores)
        self.optimizer.scale_learning_rates(factor)
        self.optimizer.step()
        if state.progress > 1 - recipe.averaged_share:
            self._average.add()
        state.steps += 1
        return Step(
            number=state.steps,
            epoch=state.steps / self.task.steps_per_epoch,
            learning_rate=factor * recipe.optimiser.rate,
            images=self.group.size * sum(len(tensors[0]) for tensors in batch),
            loss_tensors={name: torch.stack([one[name] for one in losses]).sum() for name in losses[0]},
        )

    def validate(self) -> None:
        """Score the weights, and save them if they are the best so far."""
        assert self.validator is not None
        state, metric = self.state, self.task.headline
        self.enter_eval_mode()
        outputs = calibrate(self.validator())
        evaluation = outputs.evaluation
        state.history.append({"steps": state.steps, **evaluation.metrics})
        # A tie goes to the later weights, which have seen more.
        improved = state.best is None or evaluation.metrics[metric] >= state.best.metrics[metric]
        if improved or self.recipe.keep == "last":
            state.best, state.best_steps, self.best_outputs = evaluation, state.steps, outputs
        self._loss_curve.add_point(self)
        if self.checkpointer:
            self.checkpointer.save_with_model(self)
        for callback in self._callbacks:
            callback.on_validation(self, evaluation)

    def enter_eval_mode(self) -> None:
        """Make `graph` the same on every rank and fit for prediction. At the end, average its weights."""
        if self.state.progress >= 1:
            self._average.apply()
        self.group.broadcast_buffers(self.graph)
        self._networks.eval()
        self._training = False
        if not self.is_finite():
            raise NotFinite(f"the weights stopped being finite by step {self.state.steps}")

    @property
    def scores(self) -> list[float]:
        """The headline metric at each validation so far."""
        return [entry[self.task.headline] for entry in self.state.history]

    @property
    def expected_end(self) -> float:
        """The progress at which the run would end, if no later validation were better."""
        left = validations_until_stop(self.recipe.schedule, self.scores)
        return min(1, (len(self.state.history) + left) / max(1, self.state.validations))

    def is_finite(self) -> bool:
        sums = [tensor.sum() for tensor in self._networks.state_dict().values() if tensor.is_floating_point()]
        return bool(torch.stack(sums).isfinite().all())

    def state_dict(self) -> dict[str, Tensor]:
        """The tensors of a checkpoint. A run that has taken its last step needs no momenta."""
        momenta = self.optimizer.state_dict() if self.state.progress < 1 else {}
        return {
            "phase": torch.tensor(self._phase),
            **self._networks.state_dict(prefix="networks."),
            **{f"optimiser.{name}": tensor for name, tensor in momenta.items()},
            **{f"average.{name}": tensor for name, tensor in self._average.state_dict().items()},
        }

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        def under(prefix: str) -> dict[str, Tensor]:
            return {key.removeprefix(prefix): one for key, one in tensors.items() if key.startswith(prefix)}

        self._networks.load_state_dict(under("networks."))
        self._start_phase(int(tensors["phase"]))
        self.optimizer.load_state_dict(under("optimiser."))
        self._average.load_state_dict(under("average."))

    def _advance(self, budget: Budget, signal: int) -> None:
        """One decision for all ranks, whose clocks and signals differ."""
        state = self.state
        progress = max(budget.progress(state.steps, len(state.history)), self._stop_requested)
        progress, caught, diverged = self.group.all_reduce_max(progress, signal, self._loss_curve.diverged)
        state.progress = max(state.progress, float(progress))
        if diverged:
            raise NotFinite(f"the loss stopped being finite by step {state.steps}")
        if self.checkpointer and caught:
            self.checkpointer.save(self)
            raise Interrupted(int(caught), self.checkpointer.folder)
        if self.checkpointer and not (state.just_validated or self._validation_is_due()):
            self.checkpointer.save_if_due(self)

    def _is_over(self) -> bool:
        if self.validator and not self.state.just_validated:
            return False
        return self.state.progress >= 1 or validations_until_stop(self.recipe.schedule, self.scores) <= 0

    def _validation_is_due(self) -> bool:
        """Validations are spread evenly over the last phase."""
        state = self.state
        if not self.validator or state.just_validated:
            return False
        start, share = self._phases[-1].start, (len(state.history) + 1) / state.validations
        return state.progress >= (1 if share >= 1 else start + share * (1 - start))

    def _enter_train_mode(self) -> None:
        """For the phase and the layers that this point of the run calls for."""
        progress = self.state.progress
        if (phase := sum(progress >= one.start for one in self._phases[1:])) != self._phase:
            self._start_phase(phase)
        if (frozen := progress < self.recipe.unfreezing) != self._next_stage_frozen:
            self._build_loss(next_stage_frozen=frozen)
        if not self._training:
            self._networks.eval()
            self.optimizer.train_mode()
            self._training = True

    def _start_phase(self, phase: int) -> None:
        self._phase, self._training = phase, False
        self._networks.requires_grad_(False)
        self.optimizer = Optimizer(self._phases[phase], self.recipe, bf16=self.hardware.bf16)
        self._build_loss(next_stage_frozen=self.recipe.unfreezing > 0)

    def _build_loss(self, *, next_stage_frozen: bool) -> None:
        """Anew whenever other weights learn, since the ranks agree on those when it is made."""
        self._next_stage_frozen = next_stage_frozen
        self.optimizer.freeze_next_stage(next_stage_frozen)
        loss = _Loss(self._phases[self._phase])
        if self.recipe.compile:
            # A CUDA graph reuses its outputs' memory, which a second micro-batch or rank would still need.
            loss.compile(mode="reduce-overhead" if self._micro_batches[0].of == 1 else "default")
        self._loss = self.group.data_parallel(loss, find_unused_parameters=len(self._phases) > 1)

    def _backward(self, micro_batch: MicroBatch, tensors: Batch) -> dict[str, Tensor]:
        """Add one micro-batch's gradients, and return its share of each loss."""
        # Seeded afresh, so that a checkpoint needs no generator's state, and any division of a batch agrees.
        entropy = np.random.SeedSequence((self.seed, self.state.steps, micro_batch.number))
        self.hardware.seed(int(entropy.generate_state(1, np.uint64)[0]))
        inputs = self.task.preprocess(self.graph, self.hardware.to_device(tensors), self.state.progress)
        share = self.group.size * len(micro_batch.places(self.recipe.batch_size)) / self.recipe.batch_size
        # Only the last micro-batch sends its gradients, which by then include the others'.
        is_last = micro_batch is self._micro_batches[-1]
        with nullcontext() if is_last else getattr(self._loss, "no_sync", nullcontext)():
            with self.hardware.autocast():
                losses = self._loss(*inputs)
            (share * torch.stack(list(losses.values())).sum()).backward()
        return {name: share * loss.detach() for name, loss in losses.items()}


class _Loss(nn.Module):
    """A phase's named losses as one module, which is what DistributedDataParallel wraps."""

    def __init__(self, phase: Phase) -> None:
        super().__init__()
        self.network, self._losses = phase.network, phase.losses

    def forward(self, images: Tensor, *targets: Tensor) -> dict[str, Tensor]:
        return self._losses(images, targets)
