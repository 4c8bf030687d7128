"""The loss and the speed, read now and then: reading the loss makes the host wait for a GPU."""

import math
import time

import torch
from torch import Tensor

_SECONDS_BETWEEN_READINGS = 0.5


class Meter:
    def __init__(self) -> None:
        self.diverged = False
        self.restart()

    def restart(self) -> None:
        self._losses: list[Tensor] = []
        self._images, self._since = 0, time.monotonic()

    def add(self, loss: Tensor, images: int) -> str | None:
        """Returns a note when there is a new reading."""
        self._losses.append(loss)
        self._images += images
        if (seconds := time.monotonic() - self._since) < _SECONDS_BETWEEN_READINGS:
            return None
        mean, speed = torch.stack(self._losses).mean().item(), self._images / seconds
        self.diverged = not math.isfinite(mean)
        self.restart()
        return f"loss {mean:.3f}  {speed:.0f} images/s"
