"""What a model says about one image."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gridsight.core import drawing, notebook
from gridsight.core.arrays import Floats, Indices
from gridsight.core.images import ImageSource, decode


@dataclass(frozen=True, eq=False)
class _Ranked(ABC):
    """Answers about one image, best first. Row i of every array describes the same answer."""

    source: ImageSource = field(repr=False)
    labels: NDArray[np.str_]
    """(N,) class names."""
    indices: Indices
    """(N,) positions in the model's list of classes."""
    scores: Floats
    """(N,) from 0 to 1, descending."""

    def __post_init__(self) -> None:
        if not len(self.labels) == len(self.indices) == len(self.scores):
            raise ValueError("labels, indices and scores differ in length")

    def __len__(self) -> int:
        return len(self.scores)

    @abstractmethod
    def draw(self) -> Image.Image: ...

    def _repr_jpeg_(self) -> bytes:
        return notebook.jpeg(self.draw())


@dataclass(frozen=True, eq=False)
class Classification(_Ranked):
    """The most likely classes of an image."""

    multi_label: bool = False
    """Whether all of them are said to be there, and not only the first."""

    @property
    def shown(self) -> slice:
        """The answers worth a line or a caption."""
        return slice(None if self.multi_label else 3)

    def to_json(self) -> dict[str, Any]:
        rows = zip(self.labels.tolist(), self.indices.tolist(), self.scores.tolist(), strict=True)
        return {"top": [{"label": name, "index": at, "score": round(score, 6)} for name, at, score in rows]}

    def draw(self) -> Image.Image:
        """The upright image, captioned with its best classes."""
        return drawing.captioned(
            decode(self.source).image, self.labels[self.shown].tolist(), self.scores[self.shown]
        )


@dataclass(frozen=True, eq=False)
class Detections(_Ranked):
    """The objects found in an image."""

    boxes: Floats
    """(N, 4) corners x1, y1, x2, y2 in pixels of the upright image."""
    width: int
    height: int

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.boxes.shape != (len(self), 4):
            raise ValueError(f"{len(self)} scores, but boxes of shape {self.boxes.shape}")

    def to_json(self) -> dict[str, Any]:
        rows = zip(self.labels.tolist(), self.scores.tolist(), self.boxes.tolist(), strict=True)
        detections = [
            {"label": name, "score": round(score, 6), "box": [round(corner, 2) for corner in box]}
            for name, score, box in rows
        ]
        return {"width": self.width, "height": self.height, "detections": detections}

    def draw(self) -> Image.Image:
        """The upright image with each object boxed and named."""
        image = decode(self.source).image
        return drawing.boxed(image, self.boxes, self.labels.tolist(), self.indices, self.scores)


@dataclass(frozen=True, eq=False)
class Failure:
    """Stands in a stream of results for an image that could not be read."""

    source: ImageSource = field(repr=False)
    error: str

    def to_json(self) -> dict[str, Any]:
        return {"error": self.error}


Prediction: TypeAlias = Classification | Detections
