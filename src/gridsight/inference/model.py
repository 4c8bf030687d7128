"""A model ready to answer: a card that says how to read an image, and an engine that runs the graph."""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias, TypedDict, TypeVar, Unpack, overload

import numpy as np
from PIL import Image

from gridsight.core.arrays import Floats, Indices
from gridsight.core.card import Card
from gridsight.core.choices import ViewsName
from gridsight.core.errors import GridsightError, UnreadableImage
from gridsight.core.images import ImageSource, decode
from gridsight.core.results import Classification, Detections, Failure, Prediction
from gridsight.inference import postprocess
from gridsight.inference.engines import Engine
from gridsight.inference.pipeline import NetworkOutputs, run_network
from gridsight.inference.tiles import join_tiles, tile_grid
from gridsight.inference.views import Views
from gridsight.metrics.scores import ImageDetections

Source = TypeVar("Source", bound=ImageSource)
Images: TypeAlias = list[Source] | tuple[Source, ...]

TOP_CLASSES = 5
_SMALLEST_TILE = 64
_ONE_IMAGE = (str, os.PathLike, Image.Image, np.ndarray)


class Options(TypedDict, total=False):
    """The keywords of `Model.stream`."""

    threshold: float | None
    tile: bool | int
    views: ViewsName
    scales: Sequence[int]


class Model:
    def __init__(
        self,
        card: Card,
        engine: Engine,
        others: Sequence["Model"] = (),
        *,
        load_network: Callable[[], Any] | None = None,
    ) -> None:
        """`others` are classifiers of the same classes, whose probabilities are averaged with this one's.

        `load_network` reads the torch module, which this package cannot import.
        """
        self.card = card
        self.engine = engine
        self._load_network = load_network
        self._names = np.array(card.names)
        self._others = tuple(others)
        self._orders = [np.arange(len(card.classes)), *(_order_in(other.card, card) for other in others)]

    @property
    def _members(self) -> tuple["Model", ...]:
        """Not stored: a model that held itself would keep its engine's memory until the collector ran."""
        return (self, *self._others)

    @functools.cached_property
    def network(self) -> Any:
        """The `torch.nn.Module`, on the CPU and in evaluation mode; of an ensemble, its first member's.

        It is read from the model file on first use, so changing it does not change what `predict` runs.
        """
        if self._load_network is None:
            raise GridsightError("this model has no torch module; open its model file with gridsight.load")
        return self._load_network()

    def __repr__(self) -> str:
        networks = " + ".join(self.networks)
        return f"<gridsight.Model {networks}, {len(self._names)} classes, on {self.engine.name}>"

    @property
    def networks(self) -> list[str]:
        """The architecture of each member of an ensemble, or of this model alone."""
        return [member.card.architecture for member in self._members]

    def fused_with(self, others: Sequence["Model"]) -> "Model":
        """An ensemble in which every network has the same weight, and reads images by its own card."""
        members = [member for model in (self, *others) for member in model._members]
        return Model(self.card, self.engine, members[1:], load_network=self._load_network)

    @overload
    def predict(self, images: ImageSource, **options: Unpack[Options]) -> Prediction: ...
    @overload
    def predict(self, images: Images[Source], **options: Unpack[Options]) -> list[Prediction]: ...
    def predict(
        self, images: ImageSource | Images[Source], **options: Unpack[Options]
    ) -> Prediction | list[Prediction]:
        """Answer for a path, a PIL image or an (H, W, 3) RGB array; a list of them gives a list.

        Takes the options of `stream`. Raises `UnreadableImage`.
        """
        one = isinstance(images, _ONE_IMAGE)
        predictions = []
        for result in self.stream([images] if one else images, **options):  # type: ignore[arg-type, list-item]
            if isinstance(result, Failure):
                raise UnreadableImage(result.error)
            predictions.append(result)
        return predictions[0] if one else predictions

    def features(self, images: ImageSource | Iterable[ImageSource]) -> Floats:
        """An embedding: (width,) for one image, and (N, width) for several. Raises `UnreadableImage`.

        It is what a classifier's last layer reads, or the mean of a detector's last backbone maps. An
        ensemble gives its first member's.
        """
        if isinstance(images, _ONE_IMAGE):
            return self.features([images])[0]
        rows = []
        for ran in run_network(self.card, self.engine, images, Views()):
            if isinstance(ran, Failure):
                raise UnreadableImage(ran.error)
            rows.append(ran.outputs[0][-1])
        return np.stack(rows) if rows else np.zeros((0, 0), np.float32)

    def stream(
        self,
        images: Iterable[ImageSource],
        *,
        threshold: float | None = None,
        tile: bool | int = False,
        views: ViewsName = "center",
        scales: Sequence[int] = (),
    ) -> Iterator[Prediction | Failure]:
        """Answers in input order and flat memory, with a `Failure` for each unreadable image.

        Answers scoring under `threshold` are left out. By default a detector or a multi-label classifier
        uses its card's thresholds, and any other classifier gives its best five classes.
        With `tile`, a detector searches overlapping tiles of
        that many pixels or, for True, of its training images' size. The image is shown at each short side
        in `scales`, and to a classifier in each of its `views`.
        """
        if threshold is not None and not 0 <= threshold <= 1:
            raise GridsightError(f"threshold {threshold}: scores are fractions from 0 to 1")
        shown = Views(views, tuple(scales))
        for member in self._members:
            shown.check(member.card)
        if tile is False:
            answer = self._classify if self.card.task == "classification" else self._detect
            return answer(images, shown, threshold)
        if self.card.tile is None:
            raise GridsightError(f"{self.card.architecture}: only a detector can search in tiles")
        side = max(self.card.tile, _SMALLEST_TILE) if tile is True else tile
        if side < _SMALLEST_TILE:
            raise GridsightError(f"tile size {side}: must be at least {_SMALLEST_TILE} pixels")
        return (self._tiled(image, side, shown, threshold) for image in images)

    def _classify(
        self, images: Iterable[ImageSource], views: Views, threshold: float | None
    ) -> Iterator[Classification | Failure]:
        card = self.card
        copies = zip(self._members, itertools.tee(images, len(self._members)), strict=True)
        streams = [run_network(member.card, member.engine, copy, views) for member, copy in copies]
        for results in zip(*streams, strict=True):
            ran = [result for result in results if isinstance(result, NetworkOutputs)]
            if len(ran) < len(results):
                yield next(result for result in results if isinstance(result, Failure))
                continue
            each = zip(ran, self._orders, strict=True)
            scores = np.mean(
                [postprocess.probabilities(one.viewed, one.outputs, card)[at] for one, at in each], axis=0
            )
            best = np.argsort(-scores, kind="stable")[: None if card.multi_label else TOP_CLASSES]
            best = best[scores[best] >= self._floors(best, threshold)]
            yield Classification(ran[0].source, self._names[best], best, scores[best], card.multi_label)

    def _floors(self, indices: Indices, threshold: float | None) -> float | Floats:
        if threshold is None and self.card.thresholds:
            return np.array(self.card.thresholds, np.float32)[indices]
        return threshold or 0

    def _detect(
        self, images: Iterable[ImageSource], views: Views, threshold: float | None
    ) -> Iterator[Detections | Failure]:
        for ran in run_network(self.card, self.engine, images, views):
            if isinstance(ran, Failure):
                yield ran
                continue
            found = postprocess.objects(ran.viewed, ran.outputs, self.card)
            floor = self._floors(found.labels, threshold)
            kept = found.scores >= floor
            boxes, indices, scores = found.boxes[kept], found.labels[kept], found.scores[kept]
            yield Detections(ran.source, self._names[indices], indices, scores, boxes, *ran.viewed.size)

    def _tiled(
        self, source: ImageSource, side: int, views: Views, threshold: float | None
    ) -> Detections | Failure:
        try:
            image, size = decode(source)
        except UnreadableImage as error:
            return Failure(source, str(error))
        grid, detections = tile_grid(size, side), []
        parts = self._detect(map(image.crop, grid.windows), views, threshold)
        for window, part in zip(grid.windows, parts, strict=True):
            assert isinstance(part, Detections)
            detections.append(
                ImageDetections(part.boxes + np.array(window[:2] * 2, np.float32), part.indices, part.scores)
            )
        boxes, indices, scores = join_tiles(grid, detections)
        return Detections(source, self._names[indices], indices, scores, boxes, *size)


def _order_in(other: Card, card: Card) -> Indices:
    """Where `other` has each class of `card`."""
    if detector := next((one for one in (card, other) if one.task == "detection"), None):
        raise GridsightError(f"{detector.architecture}: only classifiers can form an ensemble")
    if card.multi_label != other.multi_label:
        raise GridsightError(f"{card.architecture} and {other.architecture}: only one gives several labels")
    if unshared := set(card.names) ^ set(other.names):
        raise GridsightError(
            f"{card.architecture} and {other.architecture} cannot form an ensemble: "
            f"only one has the class '{min(unshared)}'"
        )
    positions = other.class_indices()
    return np.array([positions[name] for name in card.names])
