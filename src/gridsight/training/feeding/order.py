"""Which images a step takes, and the randomness that each one gets."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from gridsight.core.arrays import Indices


class Part(NamedTuple):
    """One of the pieces in which a step's batch is spread over devices and passes."""

    number: int = 0
    of: int = 1

    def places(self, batch_size: int) -> range:
        """Its images' positions in the whole batch."""
        return range(self.number, batch_size, self.of)


def draw(images: int, batch_size: int, seed: int, step: int, part: Part) -> Iterator[tuple[int, Generator]]:
    """Each image's index and its own generator, so that a batch is the same however it is divided.

    Batches run on across epochs, so every one is full.
    """
    for place in part.places(batch_size):
        position = step * batch_size + place
        epoch, at = divmod(position, images)
        yield int(_shuffled(images, seed, epoch)[at]), np.random.default_rng((seed, 1, position))


@lru_cache(maxsize=4)
def _shuffled(count: int, seed: int, epoch: int) -> Indices:
    return np.random.default_rng((seed, 0, epoch)).permutation(count)
