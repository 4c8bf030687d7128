"""What the Trainer needs from a task. It never asks which one it has."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from torch import Tensor, nn

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware
from gridsight.core.arrays import Floats, Indices, Pixels
from gridsight.core.card import Card
from gridsight.data import Split
from gridsight.networks import Network
from gridsight.training.augment import ColourJitter, DatasetStatistics, apply_jitter
from gridsight.training.recipes.schema import Recipe
from gridsight.training.sampling import MicroBatch

UNCALIBRATED_THRESHOLD = 0.5
"""Every class's, until a validation fits it."""

Batch = tuple[Tensor, ...]
"""The images first, then the task's own targets."""


class Phase(NamedTuple):
    """A stretch of a run, with an optimiser and a schedule of its own."""

    start: float
    """The fraction of the run at which it begins."""
    network: Network
    trained: Sequence[nn.Module]
    """The layers of `network` that learn, unless the recipe freezes them."""
    losses: Callable[[Tensor, Batch], dict[str, Tensor]]
    """Named scalars, which the Trainer adds up, for the images and the targets that `preprocess` gives."""
    fewest_images: int = 1
    """In one micro-batch."""


class Task(ABC):
    steps_per_epoch: int
    headline: str
    """The validation metric by which the best model is chosen."""
    embeddings: tuple[Indices, Floats] | None = None
    """Positions in `split` and those images' (N, width) pretrained embeddings, if `prepare` made any."""

    def __init__(self, card: Card, split: Split, recipe: Recipe, seed: int) -> None:
        self.card, self.split, self.seed = card, split, seed
        self.jitter = ColourJitter(
            recipe.augmentation, DatasetStatistics(split, card.resize.intensity_range), seed
        )

    @abstractmethod
    def batch(self, step: int, micro_batch: MicroBatch) -> Batch:
        """(N, H, W, 3) uint8 pixels and their targets.

        It depends on the seed and these alone, so any thread of any process may make any batch.
        """

    @abstractmethod
    def unpack(self, batch: Batch) -> Iterator[tuple[Pixels, Indices, Floats]]:
        """Each image of `batch` with its (N,) classes and, if it has any, their (N, 4) boxes."""

    @abstractmethod
    def phases(self, network: Network) -> Sequence[Phase]:
        """How `network` is trained. It is worth validating only during the last."""

    def setup(self, graph: Graph, hardware: Hardware, deadline: float) -> None:  # noqa: B027
        """Make what no checkpoint holds: on every rank, and on resuming too. `deadline` is as below."""

    def prepare(self, graph: Graph, hardware: Hardware, deadline: float) -> None:  # noqa: B027
        """Set the weights that need no gradient steps, once. `deadline` is a `time.monotonic` reading."""

    def load(self, step: int, micro_batch: MicroBatch) -> Batch:
        """What a loader thread hands to the device: the batch, and last its colour jitter."""
        batch = self.batch(step, micro_batch)
        return *batch, self.jitter.draw(step, micro_batch, len(batch[0]))

    def preprocess(self, graph: Graph, loaded: Batch, progress: float) -> Batch:
        """On the device, from what `load` gave to normalised (N, 3, H, W) images and their targets."""
        pixels, *targets, jitter = loaded
        return graph.normalise(apply_jitter(pixels, jitter)), *targets

    def examples(self, batch_size: int) -> Iterator[tuple[Pixels, Indices, Floats]]:
        """Augmented training images without end, as `unpack` gives them."""
        # A small part of each batch: a detector's crops all have one size within a step.
        micro_batch = MicroBatch(0, max(1, batch_size // 2))
        for step in itertools.count():
            pixels, *targets = self.batch(step, micro_batch)
            jitter = self.jitter.draw(step, micro_batch, len(pixels))
            yield from self.unpack((apply_jitter(pixels, jitter).round().byte(), *targets))
