"""The one image decoder: any ordinary image in, upright 8-bit RGB out."""

import io
import os
import struct
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from gridsight.core import pixels
from gridsight.core.arrays import Pixels
from gridsight.core.errors import UnreadableImage
from gridsight.core.pixels import IntensityRange


class LazyImage(ABC):
    """An image that is held in a form of its own until it is needed, such as a video's frame."""

    @abstractmethod
    def decode(self, short_side: int) -> "Decoded": ...


type ImageFileSource = str | os.PathLike[str] | bytes
"""An image file's path, or its contents."""
type ImageSource = ImageFileSource | Image.Image | Pixels | LazyImage

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpe", ".jpeg", ".jpg", ".mpo"}
    | {".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"}
)

MAX_PIXELS = 175_000_000
"""Just under the size at which Pillow itself refuses, so that its global setting can stay as it is."""

# Pillow goes by content, and would otherwise hand PostScript named `.jpg` to Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
_HEIC_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif1", b"ftypmsf1")
# Pillow's plugins report damaged data with all of these.
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, LookupError, struct.error)

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# A caller may pass one lazily opened image many times, and Pillow's `load` is not reentrant.
_CALLERS_IMAGE = threading.Lock()


class Decoded(NamedTuple):
    image: Image.Image
    """Upright RGB; smaller than `size` when a reduced decode was allowed and possible."""
    size: tuple[int, int]
    """Width and height of the upright image at full resolution."""


class Header(NamedTuple):
    size: tuple[int, int]
    """Width and height of the upright image."""
    orientation: int
    """EXIF orientation, 1 to 8. From 5 on, the stored frame has its sides exchanged."""
    deep: bool
    """Whether a sample has more than 8 bits."""


def decode(
    source: ImageSource, *, short_side: int = 0, intensity_range: IntensityRange | None = None
) -> Decoded:
    """Decode a path, a file's bytes, a PIL image or an (H, W), (H, W, 3) or (H, W, 4) array.

    A caller that will shrink the image names the short side it needs, in pixels. A JPEG is then decoded at
    the smallest scale that still has it, which is several times faster. A PIL image that is upright
    RGB already comes back as it is, not copied. `intensity_range` applies to samples of more than 8 bits.
    """
    if isinstance(source, LazyImage):
        return source.decode(short_side)
    if isinstance(source, str | os.PathLike | bytes):
        image, header = decode_file(source, short_side=short_side, intensity_range=intensity_range)
        return Decoded(image, header.size)
    if isinstance(source, Image.Image):
        with _blaming(getattr(source, "filename", "") or "the image"), _CALLERS_IMAGE:
            _check_size(source.size)
            orientation = _orientation(source)
            source.load()
            image = _turned(
                pixels.to_rgb(source, intensity_range), 1 if source.format == "TIFF" else orientation
            )
    else:
        with _blaming("the array"):
            image = pixels.from_array(np.asarray(source), intensity_range)
            _check_size(image.size)
    return Decoded(image, image.size)


def decode_file(
    file: ImageFileSource, *, short_side: int = 0, intensity_range: IntensityRange | None = None
) -> tuple[Image.Image, Header]:
    """`decode` for a file, with what its header says."""
    with _blaming(file), _open(file) as stored:
        header = _header(stored)
        if short_side:
            stored.draft(None, (short_side, short_side))
        if header.deep:
            samples = pixels.load_samples(stored, reopen=lambda: _open(file))
            image = pixels.from_deep(samples, stored.info.get("transparency"), intensity_range)
        else:
            stored.load()
            image = pixels.to_rgb(stored)
        # Pillow turns a TIFF upright as it loads it.
        return _turned(image, 1 if stored.format == "TIFF" else header.orientation), header


def read_header(file: ImageFileSource) -> Header:
    """The size and orientation of an image file, without decoding its pixels."""
    with _blaming(file), _open(file) as stored:
        return _header(stored)


def read_samples(file: ImageFileSource) -> NDArray[Any]:
    """A deep image's (H, W) or (H, W, C) samples as the file has them."""
    with _blaming(file), _open(file) as stored:
        _check_size(stored.size)
        return pixels.load_samples(stored, reopen=lambda: _open(file))


@contextmanager
def _blaming(source: ImageFileSource) -> Iterator[None]:
    name = "the image's bytes" if isinstance(source, bytes) else source
    try:
        yield
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        limit = min(MAX_PIXELS, 2 * (Image.MAX_IMAGE_PIXELS or MAX_PIXELS))
        raise UnreadableImage(f"{name}: has more than the limit of {limit:,} pixels") from error
    except _DAMAGE as error:
        raise UnreadableImage(f"{name}: {getattr(error, 'strerror', None) or error}") from error


def _open(file: ImageFileSource) -> ImageFile.ImageFile:
    def from_start() -> io.BytesIO | str:
        return io.BytesIO(file) if isinstance(file, bytes) else os.fspath(file)

    try:
        stored = Image.open(from_start(), formats=_FORMATS)
        # Given a name, Pillow maps uncompressed files into memory, and then garbles a sideways TIFF.
        stored.filename = ""
        return stored
    except UnidentifiedImageError:
        with io.BytesIO(file) if isinstance(file, bytes) else Path(file).open("rb") as stream:
            start = stream.read(12)
    if not start:
        raise ValueError("the file is empty")
    if start.startswith(b"\xff\xd8"):
        raise ValueError("a damaged JPEG, or a kind that Pillow cannot decode (12-bit, or height set by DNL)")
    if not start[4:].startswith(_HEIC_BRANDS):
        raise ValueError("not an image in a supported format")
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise ValueError("HEIC needs the `heic` extra: pip install 'gridsight[heic]'") from None
    return HeifImageFile(from_start())


def _check_size(size: tuple[int, int]) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise ValueError(f"has more than the limit of {MAX_PIXELS:,} pixels")
    if not all(size):
        raise ValueError("has no pixels")


def _header(stored: Image.Image) -> Header:
    _check_size(stored.size)
    orientation = _orientation(stored)
    exchanged = orientation >= 5 and stored.format != "TIFF"  # a TIFF's size is upright already
    return Header(stored.size[::-1] if exchanged else stored.size, orientation, pixels.is_deep(stored))


def _orientation(image: Image.Image) -> int:
    """1 when the tag is absent, invalid or damaged, as viewers have it."""
    try:
        # The base method reads the header only, while PNG's own decodes the whole file.
        value = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except _DAMAGE:
        return 1
    return int(value) if value in _TURNS else 1


def _turned(image: Image.Image, orientation: int) -> Image.Image:
    if orientation == 1:
        return image
    upright = image.transpose(_TURNS[orientation])
    upright.info = {}  # or the next reader of the tag would turn it again
    return upright
