"""Which images a step takes, how its batch is divided, and the cache that they are read through."""

import math
import threading
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from PIL import Image

from gridsight.core.arrays import Floats, Indices
from gridsight.core.errors import GridsightError
from gridsight.core.images import Decoded
from gridsight.core.resize import Resize
from gridsight.data import Split
from gridsight.training.distributed import ProcessGroup

_CACHE_BYTES = 2 << 30


class MicroBatch(NamedTuple):
    """One of the pieces in which a step's batch is spread over devices and gradient accumulation."""

    number: int = 0
    of: int = 1

    def places(self, batch_size: int) -> range:
        """Its images' positions in the whole batch."""
        return range(self.number, batch_size, self.of)


def micro_batches(batch_size: int, most_images: int, group: ProcessGroup) -> list[MicroBatch]:
    """This rank's share of every batch, in as few pieces of at most `most_images` as all ranks can have."""
    if batch_size < group.size:
        raise GridsightError(
            f"settings: a batch_size of {batch_size} cannot feed {group.size} devices; raise it"
        )
    total = group.size * min(math.ceil(batch_size / group.size / most_images), batch_size // group.size)
    return [MicroBatch(number, total) for number in range(group.rank, total, group.size)]


def draw(
    images: int, batch_size: int, seed: int, step: int, micro_batch: MicroBatch
) -> Iterator[tuple[int, Generator]]:
    """Each image's index and its own generator, so that a batch is the same however it is divided.

    Batches run on across epochs, so every one is full.
    """
    for place in micro_batch.places(batch_size):
        position = step * batch_size + place
        epoch, at = divmod(position, images)
        yield int(_shuffled(images, seed, epoch)[at]), np.random.default_rng((seed, 1, position))


@lru_cache(maxsize=4)
def _shuffled(count: int, seed: int, epoch: int) -> Indices:
    return np.random.default_rng((seed, 0, epoch)).permutation(count)


def balanced_pool(split: Split) -> Indices:
    """The images to draw from, each repeated for its rarest class.

    A square root: repeating a class until it is as common as any would have its few images memorised.
    """
    counts = np.bincount(split.labels)
    repeats = np.ones(len(split), np.int64)
    np.maximum.at(
        repeats, split.owners(), np.sqrt(counts.max() / counts[split.labels]).round().astype(np.int64)
    )
    return np.repeat(np.arange(len(split)), repeats)


def class_shares(labels: Indices, classes: int) -> Floats:
    """(classes,) how often each is drawn, counting one that has no image as if it had one."""
    counts = np.bincount(labels, minlength=classes).clip(1)
    return (counts / counts.sum()).astype(np.float32)


class ImageCache:
    """Decoded images, shrunk to the `short_side` that training can use, and kept until memory is spent."""

    def __init__(self, resize: Resize, short_side: float) -> None:
        self._resize, self._short_side = resize, round(short_side)
        self._kept: dict[Path, Decoded] = {}
        self._bytes_left = _CACHE_BYTES
        self._lock = threading.Lock()

    def __getitem__(self, path: Path) -> Decoded:
        if kept := self._kept.get(path):
            return kept
        image, size = self._resize.decode(path, short_side=self._short_side)
        if (factor := self._short_side / min(image.size)) < 0.75:
            image = image.resize(
                (round(image.width * factor), round(image.height * factor)), Image.Resampling.BILINEAR
            )
        decoded = Decoded(image, size)
        with self._lock:
            if self._bytes_left > 0 and path not in self._kept:
                self._kept[path] = decoded
                self._bytes_left -= 4 * image.width * image.height  # Pillow pads RGB to four bytes.
        return decoded
