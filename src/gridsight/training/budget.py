"""How long a run lasts, by steps or by the clock, and every estimate of time that it rests on."""

import itertools
import logging
import math
import statistics
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from gridsight.artifacts.hub import seconds_spent_downloading
from gridsight.core.card import Card
from gridsight.inference.model import Model

if TYPE_CHECKING:
    from torch import Tensor

    from gridsight.artifacts.export import Trace
    from gridsight.artifacts.graph import Graph
    from gridsight.artifacts.hardware import Hardware
    from gridsight.training.checkpoint import TrainState
    from gridsight.training.recipes.schema import Context
    from gridsight.training.trainer import Trainer
    from gridsight.training.validation import Validator

log = logging.getLogger("gridsight")

# Shares of a time budget.
CHECKING_SHARE = 0.25
"""The most that checking the images may take."""
PROBING_SHARE = 0.05
"""The most that one trial of pretrained features on a sample may take."""
SETUP_SHARE = 0.25
"""The most that a task may take to make what no checkpoint holds."""
PREPARING_SHARE = 0.5
"""The most that a task may take before the first step."""
_VALIDATION_SHARE = 0.06
"""What all validations together are planned to take."""
_USUAL_VALIDATION_SHARE, _LARGEST_VALIDATION_SHARE = 0.15, 0.4
"""The most that one may take: usually, and where that would hold too few labels."""

_FEWEST_VALIDATION_IMAGES = 50
_ENOUGH_LABELS, _ENOUGH_PER_CLASS = 500, 25
"""Boxes, or images' classes: for a score with a standard error near 0.02, and for each class's threshold."""
_TRIAL_IMAGES = 24
_TIMED_SECONDS, _UNTIMED_IMAGES = 0.7, 4
_SCORING_SECONDS = 0.5
_SAVED_BYTES_PER_SECOND = 150e6
"""Of weights, each of which goes into a checkpoint and a model."""
_START_AND_EXIT_SECONDS = 2.5
_REPORT_SECONDS, _SECONDS_PER_IMAGE, _SECONDS_PER_SCENE, _SECONDS_PER_SIGMOID = 0.7, 2e-4, 6e-3, 4e-6
_SHORTEST_SECONDS_WORTH_WARMING = 45
_TIMED_ON_CPU, _TIMED_ON_GPU = 4, 16
_FIXED_SECONDS = 10
"""About what a run spends after planning on other than its network: the export, the report and the exit."""


class Deadline:
    """When a command must be over: `minutes` from now, not counting this thread's downloads, or never."""

    def __init__(self, minutes: float | None) -> None:
        self.allowed = math.inf if minutes is None else 60 * minutes
        """In seconds."""
        self._started, self._reserved = time.monotonic() - seconds_spent_downloading(), 0.0

    @property
    def end(self) -> float:
        """The `time.monotonic` reading by which all but the reserved work must be done."""
        return self._started + seconds_spent_downloading() + self.allowed - self._reserved

    def after(self, share: float) -> float:
        """The `time.monotonic` reading at which this share of the time that is left will have passed."""
        return (now := time.monotonic()) + share * (self.end - now)

    def reserve(self, seconds: float) -> None:
        self._reserved += seconds

    def seconds_to_carry_over(self) -> float | None:
        """What `resume` needs, if the command were to stop now."""
        return self.end + self._reserved - time.monotonic() if math.isfinite(self.allowed) else None

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For work that resuming repeats, which the time that was left never allowed for."""
        started = time.monotonic()
        yield
        self._started += time.monotonic() - started

    def resume(self, seconds_left: float | None) -> None:
        if seconds_left is not None:
            self.allowed = seconds_left


class Budget(Protocol):
    def progress(self, steps: int, validations: int) -> float:
        """The fraction that is spent after this many steps and validations; 1 ends the run."""


class StepBudget:
    """A number of steps, so that nothing depends on timing."""

    def __init__(self, steps: int) -> None:
        self._steps = steps

    def progress(self, steps: int, validations: int) -> float:
        return steps / self._steps


class TimeBudget:
    """Goes on from `state` so that the last validation is over by `end`, a `time.monotonic` reading.

    Progress is the time spent on steps, over that plus the time still left for steps. So the schedule fits
    any machine, and stretches or shrinks when the machine's load changes.
    """

    def __init__(self, end: float, state: "TrainState", validation_seconds: float = 0) -> None:
        self._end, self._validation_seconds = end, validation_seconds
        self._first_progress, self._first_steps = state.progress, state.steps
        self._planned, self._validations = state.validations, len(state.history)
        self._training_seconds = self._first_step_seconds = 0.0
        self._last_call = time.monotonic()

    def progress(self, steps: int, validations: int) -> float:
        now = time.monotonic()
        interval, self._last_call = now - self._last_call, now
        if validations > self._validations:
            self._validations, self._validation_seconds = validations, interval
        else:
            self._training_seconds += interval
            if steps == self._first_steps + 1:
                self._first_step_seconds = self._training_seconds
        if steps == self._first_steps:
            return self._first_progress
        left = self._end - now - max(1, self._planned - validations) * self._validation_seconds
        if left < self._training_seconds / (steps - self._first_steps):
            return 1
        # The first step also compiles, which would otherwise use up the schedule's warm-up.
        spent = self._training_seconds - self._first_step_seconds
        return self._first_progress + (1 - self._first_progress) * spent / (spent + left)


def plan(trainer: "Trainer", deadline: Deadline) -> Budget:
    """Also plans the validations, unless the run is resumed and has its plan."""
    recipe, state, group, validator = trainer.recipe, trainer.state, trainer.group, trainer.validator
    if deadline.allowed == math.inf:
        state.validations = min(recipe.epochs, recipe.validations)
        return StepBudget(recipe.epochs * trainer.task.steps_per_epoch)
    assert validator is not None
    (available,) = group.all_reduce_max(deadline.end - time.monotonic())
    (each,) = group.all_reduce_max(_seconds_per_image(validator) / group.size)
    state.validation_images = state.validation_images or validation_sample_size(
        len(validator.split), len(validator.split.labels), len(trainer.graph.card.classes), available / each
    )
    validator.use_only(state.validation_images)
    saving = sum(weights.nbytes for weights in trainer.graph.parameters()) / _SAVED_BYTES_PER_SECOND
    seconds = state.validation_images * each + _SCORING_SECONDS + saving
    if available < 2 * seconds and not state.steps:
        log.warning("Setting up left almost no time to train; allow more minutes")
    planned = min(max(int(available * _VALIDATION_SHARE / seconds), 1), recipe.validations)
    state.validations = state.validations or planned
    # If the model from before a resumption stays the best, the main rank scores it again for the report.
    again = group.size * seconds if state.best else 0
    return TimeBudget(deadline.end - again, state, seconds)


def validation_sample_size(images: int, labels: int, classes: int, affordable: float) -> int:
    """How many of a split's `images` to score, if all the time that is left would score `affordable`."""
    wanted = max(_ENOUGH_LABELS, _ENOUGH_PER_CLASS * classes) * images / max(labels, 1)
    enough = min(wanted, _LARGEST_VALIDATION_SHARE * affordable)
    return min(images, int(max(_FEWEST_VALIDATION_IMAGES, _USUAL_VALIDATION_SHARE * affordable, enough)))


def affordable_images(
    graph: "Graph", side: int, context: "Context", trained: Sequence["Tensor"] = ()
) -> float:
    """How many images of this side all ranks could take in the time left to train, by timing a few.

    Each gets a forward pass, and a backward pass as far as the `trained` weights.
    """
    import torch  # A `Deadline` must be able to start before this is loaded.

    hardware = context.hardware
    # No more than a step will take, or this could run out of memory where training would not.
    count = min(
        _TIMED_ON_CPU if context.on_cpu else _TIMED_ON_GPU,
        *(context.setting(key, _TIMED_ON_GPU) for key in ("batch_size", "pass_size")),
    )
    pixels = torch.zeros((count, side, side, 3), dtype=torch.uint8, device=hardware.device)
    hardware.place(graph).eval()
    seconds = []
    for _ in range(3):  # The first chooses kernels.
        started = time.monotonic()
        with torch.set_grad_enabled(bool(trained)), hardware.autocast():
            total = graph(pixels)[0].sum()
        if trained:
            torch.autograd.grad(total, trained, allow_unused=True)
        total.item()  # Waits for all that a GPU has been given.
        seconds.append(time.monotonic() - started)
    left = context.deadline.end - time.monotonic() - _FIXED_SECONDS
    return max(left, 0) * count * context.ranks / statistics.mean(seconds[1:])


def is_worth_warming(hardware: "Hardware", deadline: Deadline) -> bool:
    """A GPU needs no export, and in a very short run making one would take too much of the time to learn."""
    return hardware.device.type == "cpu" and deadline.allowed >= _SHORTEST_SECONDS_WORTH_WARMING


def closing_seconds(card: Card, validation_images: int, trace: "Trace | None") -> float:
    """For what follows the last validation: the report, the export, and the interpreter's start and exit."""
    each = _SECONDS_PER_SCENE if card.detector else _SECONDS_PER_IMAGE
    each += _SECONDS_PER_SIGMOID * len(card.classes) * card.multi_label
    exporting = trace.estimated_seconds_to_finish + _TIMED_SECONDS if trace else 0
    return _START_AND_EXIT_SECONDS + _REPORT_SECONDS + validation_images * each + exporting


def images_per_second(model: Model, paths: Iterable[Path], seconds: float = _TIMED_SECONDS) -> float:
    """From files to predictions, over about that many `seconds` once the queues are full."""
    model.predict(next(iter(paths)))  # Raises if none can be read, where the stream would never end.
    results = model.stream(itertools.cycle(paths))
    for _ in itertools.islice(results, _UNTIMED_IMAGES):
        pass
    started = time.monotonic()
    for count, _ in enumerate(results, start=1):
        if (elapsed := time.monotonic() - started) >= seconds and count >= _UNTIMED_IMAGES:
            return count / elapsed
    raise AssertionError("the images never end")


def _seconds_per_image(validator: "Validator") -> float:
    trial = [validator.split.paths[index % len(validator.split)] for index in range(_TRIAL_IMAGES)]
    validator.model.predict(trial[: _TRIAL_IMAGES // 3])  # The first run of each shape chooses kernels.
    started = time.monotonic()
    validator.model.predict(trial)
    return (time.monotonic() - started) / _TRIAL_IMAGES
