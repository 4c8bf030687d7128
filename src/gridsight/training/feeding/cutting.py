"""Cutting and mirroring, which the host does because images come in every size."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image

from gridsight.core.images import Decoded

_NO_BOXES = np.zeros((0, 4))


def log_uniform(random: Generator, bounds: tuple[float, float]) -> float:
    low, high = np.log(bounds)
    return float(np.exp(low + (high - low) * random.random()))


def cut(decoded: Decoded, window: tuple[float, float, float, float], size: tuple[int, int]) -> Image.Image:
    """The part of an image within `window`, in the original's pixels, resized to `size`."""
    image, original = decoded
    held = image.size * 2
    x1, y1, x2, y2 = np.clip(np.multiply(window, held) / (original * 2), 0, held).tolist()
    return image.resize(size, Image.Resampling.BILINEAR, (x1, y1, x2, y2))


def mirror_at_random(
    image: Image.Image, random: Generator, boxes: NDArray[np.floating] = _NO_BOXES
) -> Image.Image:
    """Half of the time. The image's (N, 4) `boxes` are changed in place."""
    if random.random() >= 0.5:
        return image
    boxes[:, [0, 2]] = image.width - boxes[:, [2, 0]]
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
