"""What the loop needs from a task. It never asks which one it has."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from torch import Tensor, nn

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware
from gridsight.core.arrays import Floats, Indices, Pixels
from gridsight.core.card import Card
from gridsight.networks import Network
from gridsight.training.feeding.order import Part
from gridsight.training.feeding.tinting import Tints

Batch = tuple[Tensor, ...]
"""(N, H, W, 3) uint8 pixels, then the task's own targets."""


class Phase(NamedTuple):
    """A stretch of a run, with an optimiser and a schedule of its own."""

    start: float
    """The fraction of the run at which it begins."""
    network: Network
    trained: Sequence[nn.Module]
    """The layers of `network` that learn, unless the recipe freezes them."""
    losses: Callable[[Tensor, Batch], dict[str, Tensor]]
    """Named scalars, which the loop adds up, for normalised (N, 3, H, W) images and their targets."""
    resized: Callable[[Tensor, float], Tensor] = lambda images, _: images
    """The images that `losses` is given when this fraction of the run is done."""
    fewest_images: int = 1
    """In one pass."""


class Task(Protocol):
    card: Card
    tints: Tints
    steps_per_epoch: int
    headline: str
    """The validation metric by which the best model is chosen."""

    def batch(self, step: int, part: Part) -> Batch:
        """Depends on the seed and these alone, so any thread of any process may make any batch."""

    def unpack(self, batch: Batch) -> Iterator[tuple[Pixels, Indices, Floats]]:
        """Each image of `batch` with its (N,) classes and, if it has any, their (N, 4) boxes."""

    def prepare(self, graph: Graph, hardware: Hardware, deadline: float) -> bool:
        """Set, before the first step, what needs no gradient steps. `deadline` is on the monotonic clock.

        Returns False if that showed the starting features to be of too little use for gradual unfreezing.
        """

    def phases(self, network: Network) -> Sequence[Phase]:
        """How `network` is trained. It is worth validating only during the last."""
