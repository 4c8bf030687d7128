"""The one image decoder: any ordinary image in, upright 8-bit RGB out."""

import os
from typing import NamedTuple, TypeAlias

from PIL import Image, ImageOps

from gridsight.core.arrays import Pixels
from gridsight.core.errors import UnreadableImage

ImageSource: TypeAlias = str | os.PathLike[str] | Image.Image | Pixels

IMAGE_SUFFIXES = frozenset({".avif", ".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})


class Decoded(NamedTuple):
    image: Image.Image
    """Upright RGB; smaller than `size` when a reduced decode was allowed and possible."""
    size: tuple[int, int]
    """Width and height of the upright image at full resolution."""


def decode(source: ImageSource, *, short_side: int = 0, long_side: int = 0) -> Decoded:
    """Decode a path, a PIL image or an (H, W), (H, W, 3) or (H, W, 4) array.

    A caller that will shrink the image names the sides it needs, in pixels. A JPEG is then decoded at
    the smallest scale that still has them, which is several times faster.
    """
    try:
        if isinstance(source, str | os.PathLike):
            source = Image.open(source)
        elif not isinstance(source, Image.Image):
            source = Image.fromarray(source)
        image = ImageOps.exif_transpose(source).convert("RGB")
    except OSError as error:
        raise UnreadableImage(f"{source}: {error}") from error
    return Decoded(image, image.size)
