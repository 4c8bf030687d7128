"""One network over a stream of images: decoding on threads ahead of the engine, and regrouping behind it."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gridsight.core.arrays import Pixels
from gridsight.core.card import Card
from gridsight.core.errors import NotFinite, UnreadableImage
from gridsight.core.images import ImageSource
from gridsight.core.results import Failure
from gridsight.core.threads import map_ahead
from gridsight.inference.engines import Engine, Outputs
from gridsight.inference.inputs import Input, failure_of, source_of
from gridsight.inference.views import ImageViews, Views


class NetworkOutputs(NamedTuple):
    source: ImageSource
    viewed: ImageViews
    outputs: list[Outputs]
    """For each view, in the order of the groups."""


def run_network(
    card: Card, engine: Engine, images: Iterable[Input], views: Views
) -> Iterator[NetworkOutputs | Failure]:
    """In input order, with only a few images in memory."""
    waiting: deque[NetworkOutputs | Failure] = deque()

    def prepare(image: Input) -> NetworkOutputs | Failure:
        if isinstance(image, Failure):
            return image
        try:
            return NetworkOutputs(source_of(image), views.of(image, card), [])
        except UnreadableImage as error:
            return failure_of(image, error)

    def every_view() -> Iterator[Pixels]:
        for entry in map_ahead(prepare, images):
            waiting.append(entry)
            if isinstance(entry, NetworkOutputs):
                yield from (pixels for group in entry.viewed.groups for pixels in group)

    for outputs in engine.run(every_view()):
        if not all(np.isfinite(output).all() for output in outputs):
            raise NotFinite("the network's outputs are not finite")
        while isinstance(entry := waiting[0], Failure):
            yield waiting.popleft()
        entry.outputs.append(outputs)
        if len(entry.outputs) == sum(map(len, entry.viewed.groups)):
            yield waiting.popleft()
    yield from waiting
