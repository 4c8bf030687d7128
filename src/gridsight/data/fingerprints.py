"""Thumbnails by which images are compared, and the comparisons."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gridsight.core.arrays import Flags, Floats

SIDE = 24
THUMBNAIL = np.dtype([("grey", np.uint8, (SIDE, SIDE)), ("colour", np.uint8, 3)])
"""The whole image squeezed into a grey square, and its mean red, green and blue."""
type Thumbnails = NDArray[np.void]

_SHIFTS = np.arange(-6, 6.5, 0.5)
"""In thumbnail pixels: up to a quarter of the image each way."""
_PADDED = 32
_PIXELS = np.arange(SIDE)
_FAINTEST_DETAIL = 2.0
"""In grey levels. Anything fainter may be the noise of compression."""
_LEAST_ENERGY = 0.002
"""Added to each pixel's, so that blank images are similar to nothing."""
_PLAIN_RATIO = 0.15
"""Of the median detail to its root mean square. About one photo in a hundred is below it."""
_BATCH = 256


def thumbnail_of(image: Image.Image, size: tuple[int, int]) -> bytes:
    """One `THUMBNAIL` of an RGB image, which may be a reduced decode of an original of `size`."""
    # A reduced JPEG's sides are rounded up, and the excess would shift the thumbnail.
    reduction = round(max(size) / max(image.size))
    box = (0, 0, min(size[0] / reduction, image.width), min(size[1] / reduction, image.height))
    small = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, box, reducing_gap=4)
    return small.convert("L").tobytes() + small.reduce(SIDE).tobytes()


def descriptors(thumbnails: Thumbnails) -> Floats:
    """(N, D) vectors that a small shift changes little: colour, histogram, layout and spectrum."""
    grey = thumbnails["grey"].astype(np.float32)
    count, mean = len(grey), grey.mean(axis=(1, 2), keepdims=True)
    colour = thumbnails["colour"] - mean[:, 0]
    quantiles = np.sort(grey.reshape(count, -1), axis=1)[:, 2 * SIDE :: 4 * SIDE]
    layout = grey.reshape(count, 3, SIDE // 3, 3, SIDE // 3).mean(axis=(2, 4)) - mean
    window = np.hanning(SIDE + 2)[1:-1].astype(np.float32)
    spectrum = np.abs(np.fft.rfft2((grey - mean) * np.outer(window, window)))[:, np.arange(-4, 5), :5]
    parts = (3 * colour, quantiles, layout / 2, np.sqrt(spectrum))
    return np.concatenate([part.reshape(count, -1) for part in parts], axis=1, dtype=np.float32)


def similarity(first: Thumbnails, second: Thumbnails) -> Floats:
    """(N,) the normalised cross-correlation of each pair's detail, at the shift that aligns it best."""
    a, b = _detail(first), _detail(second)
    shape = (_PADDED, _PADDED)
    spectrum = np.fft.rfft2(a, shape) * np.fft.rfft2(b, shape).conj()
    # An inverse transform at half-pixel steps. Each column but the outer two stands for its mirror too.
    rows = np.exp(2j * np.pi * np.outer(_SHIFTS, np.fft.fftfreq(_PADDED))).astype(np.complex64)
    columns = rows[:, : spectrum.shape[2]] * np.array([1, *[2] * (_PADDED // 2 - 1), 1], np.float32)
    products = (rows @ spectrum @ columns.T).real / _PADDED**2
    shared = np.minimum(_PIXELS + 1 - _SHIFTS[:, None], SIDE - _PIXELS + _SHIFTS[:, None])
    shared = shared.clip(0, 1).astype(np.float32)
    energies = [
        weights @ (one**2 + _LEAST_ENERGY) @ weights.T for one, weights in ((a, shared), (b, shared[::-1]))
    ]
    return (products / np.sqrt(energies[0] * energies[1])).max(axis=(1, 2))


def low_frequencies(thumbnails: Thumbnails) -> Floats:
    """(N, 63) the 8 by 8 lowest cosines' amplitudes, without the mean. Their signs are a perceptual hash."""
    cosines = (np.cos(np.pi * np.outer(np.arange(8), _PIXELS + 0.5) / SIDE) * 2 / SIDE).astype(np.float32)
    return (cosines @ thumbnails["grey"].astype(np.float32) @ cosines.T).reshape(-1, 64)[:, 1:]


def is_mostly_plain(thumbnails: Thumbnails) -> Flags:
    """(N,) those whose detail is a few marks on an even ground, which another image could have by chance."""
    grey = thumbnails["grey"].astype(np.float32)
    detail = np.abs(grey - _blurred(grey, 1.5)).reshape(len(grey), -1)
    return np.less(np.median(detail, axis=1), _PLAIN_RATIO * np.sqrt((detail**2).mean(axis=1)))


def scrambled(values: NDArray[np.integer[Any]]) -> NDArray[np.uint64]:
    """SplitMix64's output function: any change in a value changes half of its bits."""
    mixed = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
    return mixed ^ mixed >> np.uint64(31)


def batches(count: int) -> Iterator[slice]:
    """Slices of `count` rows, each few enough for its arithmetic to stay in the processor's cache."""
    return (slice(start, start + _BATCH) for start in range(0, count, _BATCH))


def _detail(thumbnails: Thumbnails) -> Floats:
    """(N, SIDE, SIDE) at an even contrast, since unrelated photos share shading and strong edges."""
    grey = thumbnails["grey"].astype(np.float32)
    detail = _blurred(grey, 0.6) - _blurred(grey, 1.5)
    return detail / np.sqrt(_blurred(detail**2, 2) + _FAINTEST_DETAIL**2)


def _blurred(images: Floats, sigma: float) -> Floats:
    kernel = np.exp(-0.5 * ((_PIXELS[:, None] - _PIXELS) / sigma) ** 2, dtype=np.float32)
    kernel /= kernel.sum(axis=1, keepdims=True)
    return kernel @ images @ kernel.T
