"""Small pictures for the page. Boxes and words are left to the browser, which has every script's fonts."""

import base64
import io
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gridsight.core.arrays import Floats
from gridsight.core.resize import Resize
from gridsight.data import Dataset

_SIDE = 320
_CONTEXT = 2.5
"""How many times a box's longer side a picture spans."""
_LEAST_SPAN = 96


class Mark(NamedTuple):
    box: NDArray[np.floating[Any]]
    """Corners: in pixels when given, and in per cent of the picture once placed."""
    is_label: bool
    text: str = ""


class Picture(NamedTuple):
    url: str
    """A `data:` URL."""
    size: tuple[int, int]
    marks: list[Mark]


def image_namer(dataset: Dataset) -> Callable[[Path], str]:
    """Names an image by its path within its dataset, since the folders above are no reader's business."""
    # Not `resolve`: links stay as they are named.
    tops = [Path(os.path.abspath(one if one.is_dir() else one.parent)) for one in dataset.sources]  # noqa: PTH100

    def name(path: Path) -> str:
        path = Path(os.path.abspath(path))  # noqa: PTH100
        top = next((top for top in tops if path.is_relative_to(top)), None)
        if top is None:
            return path.name
        return path.relative_to(top.parent if len(set(tops)) > 1 else top).as_posix()

    return name


def whole(image: Image.Image, marks: Sequence[Mark] = ()) -> Picture:
    return _cut(image, image.size, np.array([0, 0, *image.size]), marks)


def around(path: Path, marks: Sequence[Mark], resize: Resize) -> Picture:
    """The part of an image that holds `marks`, or all of it if there are none."""
    if not marks:
        return whole(resize.decode(path, short_side=_SIDE).image)
    corners = np.reshape([mark.box for mark in marks], (-1, 2))
    image, size = resize.decode(path, short_side=4 * _SIDE)
    span = np.minimum(max(_CONTEXT * np.ptp(corners, axis=0).max(), _LEAST_SPAN), size)
    start = np.clip((corners.min(axis=0) + corners.max(axis=0) - span) / 2, 0, size - span)
    return _cut(image, size, np.append(start, start + span), marks)


def _cut(image: Image.Image, size: tuple[int, int], window: Floats, marks: Sequence[Mark]) -> Picture:
    """`window` and `marks` are in the pixels of an original of `size`, which `image` may be smaller than."""
    span = window[2:] - window[:2]
    width, height = np.maximum(1, np.round(span * _SIDE / span.max())).astype(int).tolist()
    held = np.minimum(window * (image.size * 2) / (size * 2), image.size * 2)
    part = image.resize((width, height), Image.Resampling.BILINEAR, tuple(held.tolist()))
    part.info = {}  # A comment or a profile in the original is not for the report's readers.
    part.save(encoded := io.BytesIO(), "JPEG", quality=82)
    placed = [
        mark._replace(box=100 * (mark.box - np.tile(window[:2], 2)) / np.tile(span, 2)) for mark in marks
    ]
    return Picture(
        f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}", part.size, placed
    )
