"""Data echoing (Choi and others, 2019): learning from a batch several times, to run a frozen backbone once.

DINOv2 costs about four times what the rest of a step does. Its maps for recent batches are kept, and most
steps take one of those batches again. Which one depends only on the seed and the step, and the cache only
saves time, so a resumed run is the same run.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

_PIXELS_KEPT = 1 << 27
"""Their maps take about 2 GB from DINOv2-S."""


class Echo:
    def __init__(self, echoes: int, pixels_per_step: int, seed: int) -> None:
        self._echoes, self._seed = echoes, seed
        self._window = max(1, _PIXELS_KEPT // pixels_per_step)
        self._maps: dict[int, dict[int, list[Tensor]]] = {}

    def batch_at(self, step: int) -> int:
        """The number of a step's batch: a new one every `echoes` steps, and between those a recent one."""
        newest, echo = divmod(step, self._echoes)
        recent = min(self._window, newest + 1) if echo else 1
        return newest - int(np.random.default_rng((self._seed, 2, step, 0)).integers(recent))

    def maps(self, batch: int, micro_batch: int, compute: Callable[[], list[Tensor]]) -> list[Tensor]:
        """What `compute` gives, rounded to bf16, which halves the memory."""
        kept = self._maps.setdefault(batch, {})
        if micro_batch not in kept:
            with torch.no_grad():
                kept[micro_batch] = [maps.bfloat16() for maps in compute()]
            for old in [number for number in self._maps if number <= batch - self._window]:
                del self._maps[old]
        return kept[micro_batch]
