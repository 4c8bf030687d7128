"""A model ready to predict: a card that says how to read an image, and an engine that runs the graph."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import IO, Any, TypedDict, Unpack, overload

import numpy as np
from PIL import Image

from gridsight.core.arrays import Floats, Indices
from gridsight.core.card import NO_CLASSES, Card
from gridsight.core.choices import ViewsName
from gridsight.core.errors import GridsightError, UnreadableImage
from gridsight.core.images import ImageSource
from gridsight.core.results import Classification, Detections, Failure, Prediction, Result
from gridsight.core.video import Frame
from gridsight.inference import postprocess
from gridsight.inference.engines import Engine
from gridsight.inference.inputs import Input, InputReader, Inputs, failure_of, source_of
from gridsight.inference.pipeline import NetworkOutputs, run_network
from gridsight.inference.tiles import join_tiles, tile_grid
from gridsight.inference.views import Views
from gridsight.metrics.scores import ImageDetections

type Predictor = Callable[[Iterable[Input]], Iterator[Result]]

TOP_CLASSES = 5
_SMALLEST_TILE = 64


class Options(TypedDict, total=False):
    """The keywords of `Model.stream`."""

    threshold: float | None
    classes: Sequence[str] | None
    bgr: bool
    every: int
    track: bool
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
    def predict(self, images: Image.Image | bytes | IO[bytes], **options: Unpack[Options]) -> Prediction: ...
    @overload
    def predict(
        self, images: list[Any] | tuple[Any, ...], **options: Unpack[Options]
    ) -> list[Prediction]: ...
    @overload
    def predict(self, images: Inputs, **options: Unpack[Options]) -> Any: ...
    def predict(self, images: Inputs, **options: Unpack[Options]) -> Prediction | list[Prediction]:
        """One result for one image, and a list for anything that stands for several.

        An image is a path, a file's bytes, an open file, a PIL image, an array or a tensor. Several are a
        folder, a glob, a video file, a batch with four axes, or any iterable of all these.
        Takes the options of `stream`. Raises `UnreadableImage`.
        """
        reader = InputReader(options.pop("bgr", False), options.pop("every", 1), endless=False)
        inputs, single = reader.read(images)
        results = _without_failures(self._results(inputs, **options))  # type: ignore[misc]
        # A list that held the pixels of a video's frames would soon fill the memory.
        predictions = [
            replace(one, source=one.source.without_pixels()) if isinstance(one.source, Frame) else one
            for one in results
        ]
        return predictions[0] if single else predictions

    def features(self, images: Inputs, *, bgr: bool = False, every: int = 1) -> Floats:
        """An embedding: (width,) for one image, and (N, width) for several. Takes what `predict` takes.

        It is what a classifier's last layer reads, or the mean of a detector's last backbone maps. An
        ensemble gives its first member's.
        """
        inputs, single = InputReader(bgr, every, endless=False).read(images)
        outputs = _without_failures(run_network(self.card, self.engine, inputs, Views()))
        rows = [one.outputs[0][-1] for one in outputs]
        if single:
            return rows[0]
        return np.stack(rows) if rows else np.zeros((0, 0), np.float32)

    def stream(self, images: Inputs, **options: Unpack[Options]) -> Iterator[Result]:
        """Results in input order and flat memory, with a `Failure` for whatever cannot be read.

        Takes what `predict` takes, and a camera's number or a stream's URL too.

        - `threshold`: the lowest score to report. By default a detector or a multi-label classifier uses
          its card's thresholds, and any other classifier gives its best five classes.
        - `classes`: the names of the only classes to report.
        - `bgr`: arrays have OpenCV's order of channels.
        - `every`: use every Nth frame of a video.
        - `track`: give each object an id that lasts from frame to frame.
        - `tile`: search overlapping tiles of that many pixels or, for True, of the training images' size.
        - `scales`, `views`: the short sides to predict at, and the crops that a classifier averages over.
        """
        inputs, _ = InputReader(options.pop("bgr", False), options.pop("every", 1)).read(images)
        return self._results(inputs, **options)  # type: ignore[misc]

    def _results(
        self,
        inputs: Iterable[Input],
        *,
        threshold: float | None = None,
        classes: Sequence[str] | None = None,
        track: bool = False,
        tile: bool | int = False,
        views: ViewsName = "center",
        scales: Sequence[int] = (),
    ) -> Iterator[Result]:
        """Not a generator, so that wrong options are refused before the first image is read."""
        card, shown = self.card, Views(views, tuple(scales))
        if card.classes == NO_CLASSES:
            name = card.architecture
            raise GridsightError(
                f"{name}: has no classes yet; train it with `gridsight train DATA --model {name}`"
            )
        for member in self._members:
            shown.check(member.card)
        thresholds = postprocess.thresholds(card, threshold, classes)
        if card.task == "classification":
            if track or tile is not False:
                action, flag = ("track objects", "--track") if track else ("search in tiles", "--tile")
                raise GridsightError(f"{card.architecture}: only a detector can {action}; leave out {flag}")
            return _without_lag(functools.partial(self._classify, shown, thresholds), inputs)
        detect = self._detect if tile is False else functools.partial(self._in_tiles, self._tile_side(tile))
        if not track:
            return _without_lag(functools.partial(detect, shown, thresholds), inputs)
        from gridsight.inference.tracking import WEAK_SHARE, tracked  # Its library takes a second to import.

        return tracked(
            _without_lag(functools.partial(detect, shown, thresholds * WEAK_SHARE), inputs), thresholds
        )

    def _tile_side(self, tile: bool | int) -> int:
        side = max(self.card.tile or self.card.resize.short_side, _SMALLEST_TILE) if tile is True else tile
        if side < _SMALLEST_TILE:
            raise GridsightError(f"tile size {side}: must be at least {_SMALLEST_TILE} pixels")
        return side

    def _classify(self, views: Views, thresholds: Floats, images: Iterable[Input]) -> Iterator[Result]:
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
            best = np.argsort(-scores, kind="stable")
            best = best[scores[best] >= thresholds[best]][: None if card.multi_label else TOP_CLASSES].copy()
            yield Classification(
                ran[0].source,
                self._names[best],
                best,
                scores[best],
                card.multi_label,
                scores,
                intensity_range=card.resize.intensity_range,
            )

    def _detect(self, views: Views, thresholds: Floats, images: Iterable[Input]) -> Iterator[Result]:
        for ran in run_network(self.card, self.engine, images, views):
            if isinstance(ran, Failure):
                yield ran
                continue
            found = self._detections(
                ran.source, postprocess.objects(ran.viewed, ran.outputs, self.card), ran.viewed.size
            )
            yield found[found.scores >= thresholds[found.indices]]

    def _in_tiles(
        self, side: int, views: Views, thresholds: Floats, images: Iterable[Input]
    ) -> Iterator[Result]:
        for given in images:
            if isinstance(given, Failure):
                yield given
                continue
            try:
                image, size = self.card.resize.decode(given)
            except UnreadableImage as error:
                yield failure_of(given, error)
                continue
            grid, detections = tile_grid(size, side), []
            parts = self._detect(views, thresholds, map(image.crop, grid.windows))
            for window, part in zip(grid.windows, parts, strict=True):
                assert isinstance(part, Detections)
                offset = np.array(window[:2] * 2, np.float32)
                detections.append(ImageDetections(part.boxes + offset, part.indices, part.scores))
            yield self._detections(source_of(given), join_tiles(grid, detections), size)

    def _detections(self, source: ImageSource, found: ImageDetections, size: tuple[int, int]) -> Detections:
        boxes, indices, scores = found
        scale = self.card.resize.intensity_range
        return Detections(source, self._names[indices], indices, scores, boxes, *size, intensity_range=scale)


def _without_lag(predict: Predictor, inputs: Iterable[Input]) -> Iterator[Result]:
    """`predict` reads several images ahead, by when a live frame would be old. So those go one at a time."""
    for live, images in itertools.groupby(inputs, lambda image: isinstance(image, Frame) and image.live):
        for batch in ([image] for image in images) if live else [images]:
            yield from predict(batch)


def _without_failures[Value](results: Iterable[Value | Failure]) -> Iterator[Value]:
    for result in results:
        if isinstance(result, Failure):
            raise UnreadableImage(result.error)
        yield result


def _order_in(other: Card, card: Card) -> Indices:
    """Where `other` has each class of `card`."""
    if detector := next((one for one in (card, other) if one.task == "detection"), None):
        raise GridsightError(
            f"{detector.architecture}: only classifiers can form an ensemble; leave out --ensemble"
        )
    if card.multi_label != other.multi_label:
        raise GridsightError(
            f"{card.architecture} and {other.architecture}: only one gives several labels; "
            "ensemble models that were trained on the same kind of labels"
        )
    if unshared := set(card.names) ^ set(other.names):
        raise GridsightError(
            f"{card.architecture} and {other.architecture} cannot form an ensemble: "
            f"only one has the class '{min(unshared)}'; choose models with the same classes"
        )
    positions = other.class_indices()
    return np.array([positions[name] for name in card.names])
