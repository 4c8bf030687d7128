"""Hooks into the training loop, the built-in ones, and the signals that interrupt it."""

import math
import signal
import statistics
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from types import FrameType
from typing import TYPE_CHECKING

from gridsight.core.errors import GridsightError
from gridsight.core.progress import progress_bar
from gridsight.training.run_folder import TENSORBOARD_FOLDER

if TYPE_CHECKING:
    from torch import Tensor

    from gridsight.inference.evaluation import Evaluation
    from gridsight.training.trainer import Trainer

_SECONDS_BETWEEN_READINGS = 0.5
_CURVE_POINTS = 150
_ECHO_SECONDS = 0.5


@dataclass(frozen=True)
class Step:
    """One update of the weights."""

    number: int
    """From 1."""
    epoch: float
    learning_rate: float
    """Of the new layers. The backbone's is `optimiser.backbone_share` times this."""
    images: int
    loss_tensors: "Mapping[str, Tensor]" = field(repr=False)

    @cached_property
    def losses(self) -> dict[str, float]:
        """Each term of the loss by name. Reading them makes the host wait for a GPU."""
        return {name: loss.item() for name, loss in self.loss_tensors.items()}

    @property
    def loss(self) -> float:
        return sum(self.losses.values())


class Callback:
    """Subclass it, and override any of the methods. In any of them, `trainer.stop()` ends the run early."""

    def on_train_start(self, trainer: "Trainer") -> None:
        """Before the first step, also of a resumed run."""

    def on_step(self, trainer: "Trainer", step: Step) -> None:
        """After each update of the weights."""

    def on_validation(self, trainer: "Trainer", evaluation: "Evaluation") -> None:
        """After each validation, once the model is saved."""

    def on_train_end(self, trainer: "Trainer") -> None:
        """After the loop, also if it failed or was interrupted."""


class _Periodic(Callback):
    """Reads the steps' losses only now and then, so that a GPU is not kept waiting for the host."""

    def __init__(self) -> None:
        self._unread: list[Step] = []
        self._since = time.monotonic()

    def read(self, trainer: "Trainer", steps: list[Step], seconds: float) -> None:
        """Given the steps since the last call, and how long they took."""
        raise NotImplementedError

    def flush(self, trainer: "Trainer") -> None:
        steps, self._unread = self._unread, []
        if steps:
            self.read(trainer, steps, time.monotonic() - self._since)
        self._since = time.monotonic()

    def on_train_start(self, trainer: "Trainer") -> None:
        self._since = time.monotonic()

    def on_step(self, trainer: "Trainer", step: Step) -> None:
        self._unread.append(step)
        if time.monotonic() - self._since >= _SECONDS_BETWEEN_READINGS:
            self.flush(trainer)


class LossCurve(_Periodic):
    """Keeps the curve of the loss in the run's state, and notices when the loss is no longer finite."""

    def __init__(self) -> None:
        super().__init__()
        self.diverged = False
        self._losses: list[float] = []
        self._next_point = 0.0

    def read(self, trainer: "Trainer", steps: list[Step], seconds: float) -> None:
        self._losses += [step.loss for step in steps]
        self.diverged |= not all(map(math.isfinite, self._losses))
        if trainer.state.progress >= self._next_point:
            self.add_point(trainer)

    def add_point(self, trainer: "Trainer") -> None:
        """The mean of the steps since the last point."""
        self.flush(trainer)
        if self._losses and not self.diverged:
            trainer.state.losses.append((trainer.state.steps, statistics.fmean(self._losses)))
        self._losses, self._next_point = [], trainer.state.progress + 1 / _CURVE_POINTS


class ProgressBar(_Periodic):
    """The time left, the losses, the speed and the latest score, on stderr."""

    def __init__(self, title: str = "Training") -> None:
        super().__init__()
        self._title, self._stack = title, ExitStack()

    def on_train_start(self, trainer: "Trainer") -> None:
        super().on_train_start(trainer)
        self._show = self._stack.enter_context(progress_bar(self._title))

    def read(self, trainer: "Trainer", steps: list[Step], seconds: float) -> None:
        names = steps[-1].losses
        means = {name: statistics.fmean(step.losses.get(name, 0) for step in steps) for name in names}
        terms = ", ".join(f"{name} {mean:.2f}" for name, mean in means.items())
        speed = sum(step.images for step in steps) / seconds
        parts = [
            f"epoch {steps[-1].epoch:.1f}",
            f"{speed:.{1 if speed < 10 else 0}f} images/s",
            *(f"val {trainer.task.headline} {score:.3f}" for score in trainer.scores[-1:]),
            f"loss {sum(means.values()):.3f}" + f" ({terms})" * (len(means) > 1),
        ]
        self._show(trainer.state.progress / trainer.expected_end, "  ".join(parts))

    def on_validation(self, trainer: "Trainer", evaluation: "Evaluation") -> None:
        self._unread, self._since = [], time.monotonic()  # The pause must not count against the speed.

    def on_train_end(self, trainer: "Trainer") -> None:
        self._stack.close()


class TensorBoard(_Periodic):
    """Logs each loss, the learning rate and the validation metrics into the run's folder."""

    def __init__(self) -> None:
        super().__init__()
        if not find_spec("tensorboard"):
            raise GridsightError("tensorboard is not installed; install gridsight's `tensorboard` extra")

    def on_train_start(self, trainer: "Trainer") -> None:
        from torch.utils.tensorboard import SummaryWriter

        super().on_train_start(trainer)
        assert trainer.checkpointer is not None
        # A killed run may have logged past its checkpoint. TensorBoard hides those events; none is deleted.
        repeated = trainer.state.steps + 1 if trainer.state.steps else None
        folder = trainer.checkpointer.folder / TENSORBOARD_FOLDER
        self._writer = SummaryWriter(folder, purge_step=repeated, flush_secs=10)

    def read(self, trainer: "Trainer", steps: list[Step], seconds: float) -> None:
        for step in steps:
            terms = {f"losses/{name}": value for name, value in step.losses.items()}
            for tag, value in {"loss": step.loss, "learning_rate": step.learning_rate, **terms}.items():
                self._writer.add_scalar(tag, value, step.number)

    def on_validation(self, trainer: "Trainer", evaluation: "Evaluation") -> None:
        self.flush(trainer)
        for name, value in evaluation.metrics.items():
            self._writer.add_scalar(f"val/{name}", value, trainer.state.steps)

    def on_train_end(self, trainer: "Trainer") -> None:
        with self._writer:
            self.flush(trainer)


@contextmanager
def deferring_signals() -> Iterator[list[int]]:
    """Yields the list that a signal is added to. A second one has its usual effect at once."""
    caught: list[int] = []
    # Python gives signals to the main thread only. One that the caller ignores stays ignored.
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    usual = {number: signal.getsignal(number) for number in numbers}
    usual = {number: handler for number, handler in usual.items() if handler not in (None, signal.SIG_IGN)}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def note(number: int, frame: FrameType | None) -> None:
        # torchrun passes on a Ctrl-C that its ranks have just had from the terminal.
        if caught and time.monotonic() - moments[0] > _ECHO_SECONDS:
            restore()
            signal.raise_signal(number)
        caught.append(number)
        moments.append(time.monotonic())

    moments: list[float] = []
    for number in usual:
        signal.signal(number, note)
    try:
        yield caught
    finally:
        restore()
