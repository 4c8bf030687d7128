"""Pixels of any depth, with or without transparency, as 8-bit RGB."""

import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from gridsight.core.arrays import Pixels

BACKGROUND = (255, 255, 255)
"""What shows through transparent pixels."""

_WHITE_LEVELS = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
_DEEP_COLOUR = re.compile(r"(RGB[AX]?|LA);16([BLN])")
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def to_8_bits(values: NDArray[Any]) -> Pixels:
    """Scale samples of any depth to 0..255.

    White is the lowest of 1, 255, 1023, 4095, 16383 and 65535 that holds the brightest sample, so 12-bit
    data looks the same in any container. An image that fits none of them, or would stay under a
    sixteenth of white, is stretched from its darkest sample to its brightest.
    """
    samples = values.astype(np.float32)
    known = np.isfinite(samples)
    darkest = float(samples.min(where=known, initial=np.inf))
    brightest = float(samples.max(where=known, initial=-np.inf))
    black, white = 0.0, float(next((top for top in _WHITE_LEVELS if brightest <= top), _WHITE_LEVELS[-1]))
    if darkest < brightest and (darkest < 0 or not white / 16 <= brightest <= white):
        black, white = darkest, brightest
    np.nan_to_num(samples, copy=False, nan=black, posinf=white, neginf=black)
    samples -= black
    samples *= 255 / (white - black)
    return samples.round(out=samples).clip(0, 255, out=samples).astype(np.uint8)


def to_rgb(image: Image.Image) -> Image.Image:
    """A loaded image of any mode as RGB; the same object if it is plain RGB."""
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        return _from_deep(np.asarray(image), image.info.get("transparency"))
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    layer = image.convert("LA").convert("RGBA") if image.mode == "La" else image.convert("RGBA")
    flat = Image.new("RGB", image.size, BACKGROUND)
    flat.paste(layer, mask=layer)
    return flat


def from_array(array: NDArray[Any]) -> Image.Image:
    """An (H, W) or (H, W, C) array of numbers as RGB. With 2 or 4 channels, the last is opacity."""
    if array.dtype.kind not in "buif" or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)):
        raise ValueError(
            f"{array.dtype} of shape {array.shape}, not numbers as (H, W), (H, W, 3) or (H, W, 4)"
        )
    if not array.size:
        raise ValueError("has no pixels")
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.dtype != np.uint8:
        has_opacity = array.ndim == 3 and array.shape[2] != 3
        parts = [array[..., :-1], array[..., -1]] if has_opacity else [array]
        array = np.dstack([to_8_bits(part) for part in parts]).reshape(array.shape)
    return to_rgb(Image.fromarray(array))


def load_rgb(stored: ImageFile.ImageFile, reopen: Callable[[], ImageFile.ImageFile]) -> Image.Image:
    """Load an opened file as RGB.

    Of 16-bit colour Pillow keeps only the high bytes, which leaves 12-bit data nearly black. Decoding
    the file again with the byte order reversed gives the low ones.
    """
    deep = _DEEP_COLOUR.fullmatch(_raw_mode(stored)) if stored.format in ("PNG", "TIFF") else None
    stored.load()
    if not deep:
        return to_rgb(stored)
    channels, order = deep.groups()
    with reopen() as again:
        # Grey with opacity has no reversed mode, but its four bytes can be read as four channels.
        _set_raw_mode(again, "RGBA" if channels == "LA" else f"{channels};16{_OTHER_BYTE[order]}")
        low = np.asarray(again)[..., [1, 1, 1, 3] if channels == "LA" else slice(None)]
    return _from_deep(np.asarray(stored).astype(np.uint16) << 8 | low, stored.info.get("transparency"))


def _from_deep(samples: NDArray[Any], transparent: int | tuple[int, ...] | None) -> Image.Image:
    """`transparent` is the one colour, at full depth, that a PNG may declare as see-through."""
    image = from_array(samples)
    if transparent is not None:
        image.paste(BACKGROUND, mask=Image.fromarray((np.atleast_3d(samples) == transparent).all(axis=2)))
    return image


def _raw_mode(stored: ImageFile.ImageFile) -> str:
    arguments = stored.tile[0].args if stored.tile else None
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _set_raw_mode(stored: ImageFile.ImageFile, mode: str) -> None:
    stored.tile = [
        tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)
        for tile in stored.tile
    ]
