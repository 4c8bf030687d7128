"""A model's prediction for one image, or for one frame of a video."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from gridsight.core.arrays import Floats, Indices
from gridsight.core.errors import GridsightError
from gridsight.core.images import ImageSource, decode
from gridsight.core.pixels import IntensityRange
from gridsight.core.video import Frame, Video

type Record = dict[str, Any]

NO_TRACK = -1
CORNERS = ("xmin", "ymin", "xmax", "ymax")


@dataclass(frozen=True, eq=False)
class _Sourced:
    source: Any = field(repr=False)
    """The path, the image in memory or the video's `Frame` that this is about."""

    @property
    def name(self) -> str | None:
        """The file, camera or URL, without any password. None for an image in memory."""
        where = self.source.video if isinstance(self.source, Frame) else self.source
        return str(where) if isinstance(where, str | os.PathLike | Video) else None

    @property
    def frame(self) -> int | None:
        """Its position in a video, from 0."""
        return self.source.index if isinstance(self.source, Frame) else None

    @property
    def time(self) -> float | None:
        """Seconds since a video's first frame."""
        return self.source.time if isinstance(self.source, Frame) else None

    def _moment(self) -> Record:
        return {} if self.time is None else {"frame": self.frame, "time": round(self.time, 6)}

    def _records(self, rows: Sequence[Record]) -> list[Record]:
        return [{"image": self.name, **self._moment(), **row} for row in rows]


@dataclass(frozen=True, eq=False)
class _Ranked(_Sourced, ABC):
    """Classes or objects, best first. Row i of every array describes the same one."""

    labels: NDArray[np.str_]
    """(N,) class names."""
    indices: Indices
    """(N,) positions in the model's list of classes."""
    scores: Floats
    """(N,) from 0 to 1, descending."""
    intensity_range: IntensityRange | None = field(default=None, kw_only=True, repr=False)
    """The model's scale for images of more than 8 bits, so that pictures show what it saw."""

    _ROWS: ClassVar[tuple[str, ...]] = ("labels", "indices", "scores")

    def __post_init__(self) -> None:
        if len({len(column) for column in self._columns().values()}) > 1:
            raise ValueError(f"{', '.join(self._columns())} differ in length")

    def _columns(self) -> dict[str, NDArray[Any]]:
        return {name: column for name in self._ROWS if (column := getattr(self, name)) is not None}

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: int | slice | ArrayLike) -> Self:
        """The rows that a mask, a slice or positions choose. One position gives a result with one row."""
        chosen = np.atleast_1d(np.arange(len(self))[rows])  # type: ignore[index]
        changes: dict[str, Any] = {name: column[chosen] for name, column in self._columns().items()}
        return replace(self, **changes)

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def _image(self) -> Image.Image:
        return decode(self.source, intensity_range=self.intensity_range).image

    @abstractmethod
    def draw(self) -> Image.Image: ...

    def _repr_jpeg_(self) -> bytes:
        from gridsight.core import notebook

        return notebook.jpeg(self.draw())


@dataclass(frozen=True, eq=False)
class Classification(_Ranked):
    """The most likely classes of an image."""

    multi_label: bool = False
    """Whether all of them are predicted to be there, and not only the first."""
    probabilities: Floats = field(default_factory=lambda: np.zeros(0, np.float32), repr=False)
    """(classes,) every class's score, in the model's order, whatever has been filtered out."""

    @property
    def shown(self) -> slice:
        """The classes worth a line or a caption."""
        return slice(None if self.multi_label else 3)

    @property
    def predicted(self) -> Self:
        """The best class, or every label of a multi-label model."""
        return self if self.multi_label else self[:1]

    def to_json(self) -> Record:
        rows = zip(self.labels.tolist(), self.indices.tolist(), self.scores.tolist(), strict=True)
        top = [{"label": name, "index": at, "score": round(score, 6)} for name, at, score in rows]
        return {**self._moment(), "top": top}

    def to_records(self) -> list[Record]:
        """A flat row for each `predicted` class, or one without a label if there is none."""
        rows = zip(self.predicted.labels.tolist(), self.predicted.scores.tolist(), strict=True)
        return self._records(
            [{"label": name, "score": score} for name, score in rows] or [{"label": None, "score": math.nan}]
        )

    def draw(self) -> Image.Image:
        """The upright image, captioned with its best classes."""
        from gridsight.core import drawing  # Loading FreeType would slow every prediction's start.

        best = self[self.shown]
        return drawing.captioned(self._image(), best.labels.tolist(), best.scores)


@dataclass(frozen=True, eq=False)
class Detections(_Ranked):
    """The objects found in an image."""

    boxes: Floats
    """(N, 4) corners x1, y1, x2, y2 in pixels of the upright image."""
    width: int
    height: int
    tracks: Indices | None = None
    """(N,) when tracking, each object's id from 1, or -1 until it has been seen in two frames running."""

    _ROWS = (*_Ranked._ROWS, "boxes", "tracks")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.boxes.shape != (len(self), 4):
            raise ValueError(f"{len(self)} scores, but boxes of shape {self.boxes.shape}")

    def _rows(self) -> Iterator[tuple[str, float, list[float], Record]]:
        """Label, score, box, and the `track` entry if there is one, as Python's own types."""
        tracks: list[Record] = [{}] * len(self)
        if self.tracks is not None:
            tracks = [{"track": None if one == NO_TRACK else one} for one in self.tracks.tolist()]
        return zip(self.labels.tolist(), self.scores.tolist(), self.boxes.tolist(), tracks, strict=True)

    def to_json(self) -> Record:
        detections = [
            {"label": name, "score": round(score, 6), "box": [round(corner, 2) for corner in box], **track}
            for name, score, box, track in self._rows()
        ]
        return {**self._moment(), "width": self.width, "height": self.height, "detections": detections}

    def to_records(self) -> list[Record]:
        """A flat row for each object, or one without a label if there is none."""
        size = {"width": self.width, "height": self.height}
        blank: Any = (None, math.nan, [math.nan] * 4, {} if self.tracks is None else {"track": None})
        return self._records(
            [
                {"label": name, "score": score, **dict(zip(CORNERS, box, strict=True)), **size, **track}
                for name, score, box, track in list(self._rows()) or [blank]
            ]
        )

    def draw(self) -> Image.Image:
        """The upright image with each object boxed and named."""
        from gridsight.core import drawing

        names = [f"#{id} {name}" if (id := track.get("track")) else name for name, *_, track in self._rows()]
        return drawing.boxed(self._image(), self.boxes, names, self.indices, self.scores)

    def pixel_boxes(self) -> Indices:
        """(N, 4) the boxes in whole pixels, within the image and at least one pixel each way."""
        size, corners = (self.width, self.height), self.boxes.round().astype(np.int64)
        starts = corners[:, :2].clip(0, np.subtract(size, 1))
        return np.hstack([starts, corners[:, 2:].clip(starts + 1, size)])

    def crops(self) -> list[Image.Image]:
        """Each object, cut from the upright image at its full resolution."""
        if not len(self):
            return []
        image = self._image()
        return [image.crop(tuple(box)) for box in self.pixel_boxes().tolist()]

    def to_supervision(self) -> Any:
        """The same rows as a `supervision.Detections`, with the labels as its `class_name`."""
        try:
            import supervision
        except ImportError:
            raise GridsightError("supervision is not installed: pip install supervision") from None
        return supervision.Detections(
            self.boxes.copy(),
            confidence=self.scores.copy(),
            class_id=self.indices.copy(),
            tracker_id=None if self.tracks is None else self.tracks.copy(),
            data={"class_name": self.labels.copy()},
        )

    @classmethod
    def from_supervision(cls, detections: Any, source: ImageSource) -> Self:
        """A `supervision.Detections` of the image `source`. Without names, class numbers are the labels."""
        count = len(detections)
        indices = np.array([0] * count if detections.class_id is None else detections.class_id, np.int64)
        scores = np.array([1] * count if detections.confidence is None else detections.confidence, np.float32)
        labels = np.array(detections.data.get("class_name", indices)).astype(str)
        tracks = None if detections.tracker_id is None else np.array(detections.tracker_id, np.int64)
        width, height = decode(source, short_side=1).size
        found = cls(
            source, labels, indices, scores, detections.xyxy.astype(np.float32), width, height, tracks
        )
        return found[np.argsort(-scores, kind="stable")]


@dataclass(frozen=True, eq=False)
class Failure(_Sourced):
    """Stands in a stream of results for an image that could not be read, or for the rest of a video."""

    error: str

    def to_json(self) -> Record:
        return {**self._moment(), "error": self.error}

    def to_records(self) -> list[Record]:
        return self._records([{"error": self.error}])


type Prediction = Classification | Detections
type Result = Prediction | Failure
