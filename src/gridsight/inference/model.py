"""A model ready to answer: a card that says how to read an image, and an engine that runs the graph."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeAlias, TypeVar, overload

import numpy as np
from PIL import Image

from gridsight.core.arrays import Pixels
from gridsight.core.card import Card
from gridsight.core.errors import GridsightError, NotFinite, UnreadableImage
from gridsight.core.images import ImageSource, decode
from gridsight.core.resizing import Prepared
from gridsight.core.results import Classification, Detections, Failure, Prediction
from gridsight.core.threads import map_ahead
from gridsight.inference.engines import Engine, Outputs
from gridsight.inference.tiling import join_tiles, tile_grid
from gridsight.metrics.scores import Found

Source = TypeVar("Source", bound=ImageSource)
Images: TypeAlias = list[Source] | tuple[Source, ...]

TOP_CLASSES = 5
_SMALLEST_TILE = 64


class Model:
    def __init__(self, card: Card, engine: Engine) -> None:
        self.card = card
        self.engine = engine
        self._names = np.array(card.names)

    def __repr__(self) -> str:
        return (
            f"<gridsight.Model {self.card.architecture}, {len(self._names)} classes, on {self.engine.name}>"
        )

    @overload
    def predict(
        self, images: ImageSource, *, threshold: float | None = None, tile: bool | int = False
    ) -> Prediction: ...
    @overload
    def predict(
        self, images: Images[Source], *, threshold: float | None = None, tile: bool | int = False
    ) -> list[Prediction]: ...
    def predict(
        self,
        images: ImageSource | Images[Source],
        *,
        threshold: float | None = None,
        tile: bool | int = False,
    ) -> Prediction | list[Prediction]:
        """Answer for a path, a PIL image or an (H, W, 3) RGB array; a list of them gives a list.

        Answers scoring under `threshold` are left out. By default a detector uses its card's thresholds
        and a classifier gives its best five classes. With `tile`, a detector searches overlapping tiles of
        that many pixels or, for True, of its training images' size. Raises `UnreadableImage`.
        """
        one = isinstance(images, str | os.PathLike | Image.Image | np.ndarray)
        predictions = []
        for result in self.stream([images] if one else images, threshold=threshold, tile=tile):  # type: ignore[arg-type, list-item]
            if isinstance(result, Failure):
                raise UnreadableImage(result.error)
            predictions.append(result)
        return predictions[0] if one else predictions

    def stream(
        self, images: Iterable[ImageSource], *, threshold: float | None = None, tile: bool | int = False
    ) -> Iterator[Prediction | Failure]:
        """Like `predict`, in input order and flat memory, with a `Failure` for each unreadable image."""
        if threshold is not None and not 0 <= threshold <= 1:
            raise GridsightError(f"threshold {threshold}: scores are fractions from 0 to 1")
        if tile is False:
            return self._whole(images, threshold)
        if self.card.tile is None:
            raise GridsightError(f"{self.card.architecture}: only a detector can search in tiles")
        side = max(self.card.tile, _SMALLEST_TILE) if tile is True else tile
        if side < _SMALLEST_TILE:
            raise GridsightError(f"tile size {side}: must be at least {_SMALLEST_TILE} pixels")
        return (self._tiled(image, side, threshold) for image in images)

    def _whole(
        self, images: Iterable[ImageSource], threshold: float | None
    ) -> Iterator[Prediction | Failure]:
        waiting: deque[tuple[ImageSource, Prepared] | Failure] = deque()

        def readable() -> Iterator[Pixels]:
            for entry in map_ahead(self._prepare, images):
                waiting.append(entry)
                if not isinstance(entry, Failure):
                    yield entry[1].pixels

        for outputs in self.engine.run(readable()):
            while isinstance(entry := waiting.popleft(), Failure):
                yield entry
            yield self._interpret(*entry, outputs, threshold)
        yield from (entry for entry in waiting if isinstance(entry, Failure))

    def _tiled(self, source: ImageSource, side: int, threshold: float | None) -> Detections | Failure:
        try:
            image, size = decode(source)
        except UnreadableImage as error:
            return Failure(source, str(error))
        grid = tile_grid(size, side)
        founds = []
        for window, part in zip(
            grid.windows, self._whole(map(image.crop, grid.windows), threshold), strict=True
        ):
            assert isinstance(part, Detections)
            founds.append(Found(part.boxes + np.array(window[:2] * 2, np.float32), part.indices, part.scores))
        boxes, indices, scores = join_tiles(grid, founds)
        return Detections(source, self._names[indices], indices, scores, boxes, *size)

    def _prepare(self, source: ImageSource) -> tuple[ImageSource, Prepared] | Failure:
        try:
            return source, self.card.resize.prepare(source)
        except UnreadableImage as error:
            return Failure(source, str(error))

    def _interpret(
        self, source: ImageSource, prepared: Prepared, outputs: Outputs, threshold: float | None
    ) -> Prediction:
        if not all(np.isfinite(output).all() for output in outputs):
            raise NotFinite("the network's outputs are not finite")
        if self.card.task == "classification":
            (logits,) = outputs
            scores = np.exp(logits - logits.max())
            scores /= scores.sum()
            best = np.argsort(-logits, kind="stable")[:TOP_CLASSES]
            if threshold:
                best = best[scores[best] >= threshold]
            return Classification(source, self._names[best], best, scores[best])
        boxes, scores, indices = outputs
        floor = np.array(self.card.thresholds)[indices] if threshold is None else threshold
        kept = (scores > 0) & (scores >= floor) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        width, height = prepared.size
        input_height, input_width, _ = prepared.pixels.shape
        boxes = boxes[kept].astype(np.float64) * ((width, height) * 2) / ((input_width, input_height) * 2)
        indices = indices[kept]
        return Detections(
            source, self._names[indices], indices, scores[kept], boxes.astype(np.float32), width, height
        )
