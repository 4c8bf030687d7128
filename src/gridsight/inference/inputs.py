"""The one rule for what `predict`, `stream` and `features` take, which turns it into single images."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gridsight.core.errors import GridsightError, UnreadableImage
from gridsight.core.files import expanded
from gridsight.core.images import ImageSource, LazyImage, decode
from gridsight.core.results import Failure
from gridsight.core.video import Video, is_url, is_video
from gridsight.data.frames import read_frames
from gridsight.data.inputs import files_in, stream_at
from gridsight.data.paths import PathColumn

type Inputs = ImageSource | IO[bytes] | int | Iterable[Any]
type Input = ImageSource | Failure

_MOST_CHANNELS = 4
_LARGEST_SNAPSHOT = 2**28
_LOWEST_OVERSHOOT = -0.25
"""Bicubic resizing takes a tensor of 0 to 1 a little below 0, and normalising takes it far below."""


class _Snapshot(bytes):
    """A file as it was when an iterator gave its path, since the iterator may go on to overwrite it."""

    path: str | os.PathLike[str]


def source_of(image: ImageSource) -> ImageSource:
    """What a result keeps of its input."""
    return image.path if isinstance(image, _Snapshot) else image


def failure_of(image: ImageSource, error: UnreadableImage) -> Failure:
    if isinstance(image, _Snapshot):  # The decoder had no name to put before the cause.
        return Failure(image.path, f"{image.path}: {str(error).partition(': ')[2]}")
    return Failure(image, str(error))


@dataclass(frozen=True)
class InputReader:
    bgr: bool = False
    every: int = 1
    endless: bool = True
    """Whether cameras and streams are allowed."""

    def __post_init__(self) -> None:
        if not isinstance(self.every, int) or self.every < 1:
            raise GridsightError(f"every {self.every}: give a whole number of frames, from 1")

    def read(self, inputs: Inputs) -> tuple[Iterator[Input], bool]:
        """The images in order, and whether `inputs` is a single one rather than a collection.

        A fault in `inputs` itself is raised now, and a fault in one of its items becomes a `Failure`.
        """
        if _is_collection(inputs):
            held = isinstance(inputs, list | tuple | PathColumn)
            return self._each(iter(inputs), copy=not held), False  # type: ignore[arg-type]
        images = self._expand(stream_at(inputs) or inputs)
        return (images, False) if isinstance(images, Iterator) else (iter([images]), True)

    def _each(self, items: Iterator[Any], copy: bool) -> Iterator[Input]:
        """Images are decoded on threads after `items` has moved on, so what it could reuse is copied."""
        for item in items:
            try:
                images = self._expand(item)
                if isinstance(images, Iterator):
                    yield from map(_copied, images) if copy and _is_array(item) else images
                else:
                    yield _copied(images) if copy else images
            except UnreadableImage as error:
                yield Failure(Video(item) if is_url(item) else item, str(error))

    def _expand(self, item: Any) -> ImageSource | Iterator[Input]:
        """One image, or an iterator for what stands for several."""
        if _is_array(item):
            return self._from_array(item)
        if is_url(item):
            item = Video(item)
        if self.bgr and item is not None:
            raise UnreadableImage(f"bgr=True describes arrays, not type {type(item).__name__}; leave it out")
        if isinstance(item, Video):
            if not self.endless and not item.is_file:
                raise GridsightError(f"{item}: may never end, so loop over `stream` instead")
            return read_frames(item, self.every)
        if isinstance(item, str | os.PathLike):
            return self._from_path(item)
        if isinstance(item, Image.Image | LazyImage):
            return item
        if isinstance(item, bytes | bytearray | memoryview):
            return bytes(item)
        if _is_file_object(item):
            return _contents(item)
        raise UnreadableImage(
            f"{'None' if item is None else 'type ' + type(item).__name__} is not an image; give a path, "
            "bytes, a file, a PIL image, an array or a tensor, or a flat list of those"
        )

    def _from_path(self, path: str | os.PathLike[str]) -> ImageSource | Iterator[Input]:
        if (files := files_in(path)) is not None:
            return self._each((file.path for file in files), copy=False)
        if is_video(os.fspath(path)):
            return read_frames(Video(expanded(path)), self.every)
        return expanded(path) if os.fspath(path).startswith("~") else path

    def _from_array(self, given: Any) -> ImageSource | Iterator[Input]:
        if is_tensor := hasattr(given, "detach"):
            given = given.detach().cpu()
            given = given.float() if given.is_floating_point() else given  # NumPy has no bfloat16.
        array = np.asarray(given)
        name = f"{'a tensor' if is_tensor else 'an array'} of shape {array.shape}"
        if is_tensor and array.ndim > 2 and array.size and array.min() < _LOWEST_OVERSHOOT:
            raise UnreadableImage(f"{name}: looks normalised already; give pixels from 0 to 1, or to 255")
        if array.ndim > 2 and _channels_first(array.shape, is_tensor, name):
            array = np.moveaxis(array, -3, -1)
        if array.ndim == 4:
            return map(self._rgb, array)
        if array.ndim not in (2, 3):
            raise UnreadableImage(f"{name}: is not pixels; give an image's 2 or 3 axes, or a batch's 4")
        return self._rgb(array)

    def _rgb(self, array: NDArray[Any]) -> NDArray[Any]:
        if not self.bgr or array.ndim == 2 or array.shape[2] < 3:
            return array
        # Several times faster than handing Pillow a reversed view.
        return np.stack([array[..., at] for at in (2, 1, 0, 3)[: array.shape[2]]], axis=2)


def _channels_first(shape: tuple[int, ...], is_tensor: bool, name: str) -> bool:
    """Sizes decide where they can. With three axes, only a tensor can have its channels first."""
    first, last = shape[-3] in (1, 3, 4), shape[-1] <= _MOST_CHANNELS
    if last and not (first and is_tensor):
        return False
    if first and not last and (is_tensor or len(shape) > 3):
        return True
    if last:
        raise UnreadableImage(f"{name}: either end could be its channels; give an (H, W, C) NumPy array")
    raise UnreadableImage(
        f"{name}: could be several grey images or one with channels first; "
        "give (H, W, 3) for one image, or (N, H, W, 1) for grey ones"
    )


def _is_array(item: object) -> bool:
    """Of numbers: an array or a pandas column of paths is a collection."""
    return (
        hasattr(item, "__array__")
        and hasattr(item, "shape")
        and getattr(getattr(item, "dtype", None), "kind", "") not in ("O", "T", "U")
    )


def _is_file_object(item: object) -> bool:
    return hasattr(item, "read")


def _is_collection(item: object) -> bool:
    if isinstance(item, str | bytes | bytearray | memoryview | Mapping | Image.Image):
        return False
    iterable = isinstance(item, Iterable) or hasattr(item, "__getitem__")
    return iterable and not _is_array(item) and not _is_file_object(item)


def _contents(file: IO[bytes]) -> bytes:
    """From its start, as Pillow reads it, so a buffer that has just been written needs no rewinding."""
    if isinstance(file, io.TextIOBase):
        raise UnreadableImage(f"{getattr(file, 'name', 'the file')}: is open as text; open it with 'rb'")
    try:
        if hasattr(file, "seekable") and file.seekable():
            file.seek(0)
        return file.read()
    except (OSError, ValueError) as error:
        raise UnreadableImage(f"{getattr(file, 'name', 'the file')}: cannot be read ({error})") from error


def _copied(image: Input) -> Input:
    if isinstance(image, np.ndarray):
        return image.copy()
    if isinstance(image, Image.Image):
        decode(image)  # It refuses a damaged or oversized one by name.
        return image.copy()
    if isinstance(image, str | os.PathLike):
        try:
            if (path := Path(image)).stat().st_size <= _LARGEST_SNAPSHOT:
                snapshot = _Snapshot(path.read_bytes())
                snapshot.path = image
                return snapshot
        except OSError as error:
            raise UnreadableImage(f"{image}: {error.strerror}") from error
    return image
