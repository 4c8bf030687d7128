"""Pixels of any depth, with or without transparency, as 8-bit RGB."""

import functools
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

from gridsight.core.arrays import Pixels

type IntensityRange = tuple[float, float]
"""The samples of a 16-bit or floating-point image that become 0 and 255."""

BACKGROUND = (255, 255, 255)
"""What shows through transparent pixels."""

_WHITE_LEVELS = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
_DEEP_COLOUR = re.compile(r"(RGB[AX]?|LA);16([BLN])")
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_CLIPPED_IMAGES = 0.02
"""At each end of a fitted range, so that one overexposed image does not darken the rest."""
_HEADROOM = 0.05


def to_8_bits(values: NDArray[Any], intensity_range: IntensityRange | None = None) -> Pixels:
    """Scale samples of any depth to 0..255. Without a range, the image's own samples decide."""
    samples = values.astype(np.float32)
    black, white = intensity_range or _own_range(samples)
    np.nan_to_num(samples, copy=False, nan=black, posinf=white, neginf=black)
    samples.clip(black, white, out=samples)
    samples -= black
    samples *= 255 / (white - black)
    return samples.round(out=samples).clip(0, 255, out=samples).astype(np.uint8)


def fit_intensity_range(extremes: Iterable[IntensityRange]) -> IntensityRange | None:
    """One range for a dataset, from its images' `robust_extremes`. None if they have no contrast."""
    known = np.array([pair for pair in extremes if np.isfinite(pair).all()])
    if not len(known):
        return None
    darkest = np.quantile(known[:, 0], _CLIPPED_IMAGES, method="lower")
    brightest = np.quantile(known[:, 1], 1 - _CLIPPED_IMAGES, method="higher")
    if darkest >= brightest:
        return None
    # New images may be a little darker or brighter, though not past what the sensor can give.
    margin = _HEADROOM * (brightest - darkest)
    black = max(darkest - margin, 0 if darkest >= 0 else -np.inf)
    white = min([brightest + margin, *(level for level in _WHITE_LEVELS if level >= brightest)])
    return float(black), float(white)


def robust_extremes(samples: NDArray[Any]) -> IntensityRange:
    """The darkest and brightest values that fill 2 by 2 pixels, which dead and hot pixels do not.

    A percentile would not do: it misses bright objects that are small, such as a few cells.
    """
    values = _split_opacity(samples)[0].astype(np.float32)
    darkest = brightest = values
    if min(values.shape[:2]) > 1:
        corners = values[1:, 1:], values[1:, :-1], values[:-1, 1:], values[:-1, :-1]
        darkest, brightest = functools.reduce(np.maximum, corners), functools.reduce(np.minimum, corners)
    return _finite_extremes(darkest)[0], _finite_extremes(brightest)[1]


def is_deep(stored: Image.Image) -> bool:
    """Whether an opened image, not yet loaded, has more than 8 bits a sample."""
    return _has_deep_mode(stored) or _deep_colour(stored) is not None


def to_rgb(image: Image.Image, intensity_range: IntensityRange | None = None) -> Image.Image:
    """A loaded image of any mode as RGB; the same object if it is plain RGB."""
    if _has_deep_mode(image):
        return from_deep(np.asarray(image), image.info.get("transparency"), intensity_range)
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    layer = image.convert("LA").convert("RGBA") if image.mode == "La" else image.convert("RGBA")
    flat = Image.new("RGB", image.size, BACKGROUND)
    flat.paste(layer, mask=layer)
    return flat


def from_array(array: NDArray[Any], intensity_range: IntensityRange | None = None) -> Image.Image:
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
        colour, *opacity = _split_opacity(array)
        array = np.dstack([to_8_bits(colour, intensity_range), *map(to_8_bits, opacity)]).reshape(array.shape)
    return to_rgb(Image.fromarray(array))


def from_deep(
    samples: NDArray[Any], transparent: int | tuple[int, ...] | None, intensity_range: IntensityRange | None
) -> Image.Image:
    """`transparent` is the one colour, at full depth, that a PNG may declare as see-through."""
    image = from_array(samples, intensity_range)
    if transparent is not None:
        image.paste(BACKGROUND, mask=Image.fromarray((np.atleast_3d(samples) == transparent).all(axis=2)))
    return image


def load_samples(stored: ImageFile.ImageFile, reopen: Callable[[], ImageFile.ImageFile]) -> NDArray[Any]:
    """Load an opened file as an (H, W) or (H, W, C) array at its full depth.

    Of 16-bit colour Pillow keeps only the high bytes, which leaves 12-bit data nearly black. Decoding
    the file again with the byte order reversed gives the low ones.
    """
    deep = _deep_colour(stored)
    stored.load()
    if not deep:
        return np.asarray(stored)
    channels, order = deep.groups()
    with reopen() as again:
        # Grey with opacity has no reversed mode, but its four bytes can be read as four channels.
        _set_raw_mode(again, "RGBA" if channels == "LA" else f"{channels};16{_OTHER_BYTE[order]}")
        low = np.asarray(again)[..., [1, 1, 1, 3] if channels == "LA" else slice(None)]
    return np.asarray(stored).astype(np.uint16) << 8 | low


def _own_range(samples: NDArray[np.float32]) -> IntensityRange:
    """From 0 to the lowest usual white level that holds the brightest sample.

    So 12-bit data looks the same in any container. An image that fits no level, or would stay under a
    sixteenth of white, is stretched from its darkest sample to its brightest.
    """
    darkest, brightest = _finite_extremes(samples)
    white = float(next((level for level in _WHITE_LEVELS if brightest <= level), _WHITE_LEVELS[-1]))
    if darkest < brightest and (darkest < 0 or not white / 16 <= brightest <= white):
        return darkest, brightest
    return 0.0, white


def _finite_extremes(samples: NDArray[np.float32]) -> IntensityRange:
    known = np.isfinite(samples)
    return float(samples.min(where=known, initial=np.inf)), float(samples.max(where=known, initial=-np.inf))


def _split_opacity(array: NDArray[Any]) -> list[NDArray[Any]]:
    """The colour channels and, if there is one, the opacity."""
    return [array[..., :-1], array[..., -1]] if array.ndim == 3 and array.shape[2] in (2, 4) else [array]


def _has_deep_mode(image: Image.Image) -> bool:
    return image.mode in ("I", "F") or image.mode.startswith("I;16")


def _deep_colour(stored: Image.Image) -> re.Match[str] | None:
    """The channels and the byte order of a file with 16-bit colour."""
    if stored.format not in ("PNG", "TIFF") or not (tiles := getattr(stored, "tile", None)):
        return None
    arguments = tiles[0].args
    return _DEEP_COLOUR.fullmatch(str(arguments[0] if isinstance(arguments, tuple) else arguments))


def _set_raw_mode(stored: ImageFile.ImageFile, mode: str) -> None:
    stored.tile = [
        tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)
        for tile in stored.tile
    ]
