"""The loss and the speed, read now and then: reading the loss makes the host wait for a GPU."""

import math
import statistics
import time

import torch
from torch import Tensor

from gridsight.training.storage.records import Standing

_SECONDS_BETWEEN_READINGS = 0.5
_POINTS_PER_RUN = 150


class Meter:
    """Also keeps the curve of the loss in `standing`."""

    def __init__(self, standing: Standing) -> None:
        self.diverged = False
        self._standing, self._plotted_until = standing, standing.done
        self._unread: list[Tensor] = []
        self._unplotted: list[float] = []
        self.restart()

    def restart(self) -> None:
        """After a pause, which must not count against the speed."""
        self._images, self._since = 0, time.monotonic()

    def add(self, loss: Tensor, images: int) -> str | None:
        """Returns a note when there is a new reading."""
        self._unread.append(loss)
        self._images += images
        if (seconds := time.monotonic() - self._since) < _SECONDS_BETWEEN_READINGS:
            return None
        speed, loss_now = self._images / seconds, self._read()
        if self._standing.done >= self._plotted_until + 1 / _POINTS_PER_RUN:
            self.plot()
        self.restart()
        return f"loss {loss_now:.3f}  {speed:.0f} images/s"

    def plot(self) -> None:
        """Add a point for the steps since the last one."""
        if self._unread:
            self._read()
        if self._unplotted and not self.diverged:
            self._standing.losses.append((self._standing.steps, statistics.fmean(self._unplotted)))
        self._unplotted, self._plotted_until = [], self._standing.done

    def _read(self) -> float:
        losses, self._unread = torch.stack(self._unread), []
        self._unplotted += losses.tolist()
        mean = losses.mean().item()
        self.diverged |= not math.isfinite(mean)
        return mean
