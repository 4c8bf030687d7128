"""Training images: decoded once where memory allows, then cut, flipped and recoloured at random."""

import threading
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image

from gridsight.core.images import Decoded, decode
from gridsight.training.colours import Colours
from gridsight.training.recipes.settings import Augmentation

_CACHE_BYTES = 2 << 30
_LUMA = np.array([0.299, 0.587, 0.114])


class ImageStore:
    """Decoded images, shrunk to the `short_side` that training can use, and kept until memory is spent."""

    def __init__(self, short_side: float) -> None:
        self._short_side = round(short_side)
        self._kept: dict[Path, Decoded] = {}
        self._bytes_left = _CACHE_BYTES
        self._lock = threading.Lock()

    def __getitem__(self, path: Path) -> Decoded:
        if kept := self._kept.get(path):
            return kept
        image, size = decode(path, short_side=self._short_side)
        if (factor := self._short_side / min(image.size)) < 0.75:
            image = image.resize(
                (round(image.width * factor), round(image.height * factor)), Image.Resampling.BILINEAR
            )
        decoded = Decoded(image, size)
        with self._lock:
            if self._bytes_left > 0 and path not in self._kept:
                self._kept[path] = decoded
                self._bytes_left -= 4 * image.width * image.height  # Pillow pads RGB to four bytes.
        return decoded


def log_uniform(random: Generator, bounds: tuple[float, float]) -> float:
    low, high = np.log(bounds)
    return float(np.exp(low + (high - low) * random.random()))


def cut(decoded: Decoded, window: tuple[float, float, float, float], size: tuple[int, int]) -> Image.Image:
    """The part of an image within `window`, in the original's pixels, resized to `size`."""
    image, original = decoded
    held = image.size * 2
    x1, y1, x2, y2 = np.clip(np.multiply(window, held) / (original * 2), 0, held).tolist()
    return image.resize(size, Image.Resampling.BILINEAR, (x1, y1, x2, y2))


class Varier:
    def __init__(self, settings: Augmentation, colours: Colours) -> None:
        self._settings = settings
        self._lighting = 255 * settings.lighting * colours.lighting_axes() if settings.lighting else None

    def __call__(self, image: Image.Image, random: Generator) -> tuple[Image.Image, bool]:
        """The image recoloured and perhaps mirrored, and whether it was mirrored."""
        if self._settings.colour or self._lighting is not None:
            # All of these are linear in RGB, so one pass over the pixels applies them together.
            brightness, contrast, saturation = 1 + self._settings.colour * random.uniform(-1, 1, 3)
            mix = brightness * contrast * (saturation * np.eye(3) + (1 - saturation) * _LUMA)
            offset = np.full((3, 1), 128 * brightness * (1 - contrast))
            if self._lighting is not None:
                offset += self._lighting @ random.normal(size=(3, 1))
            image = image.convert("RGB", tuple(np.hstack((mix, offset)).ravel()))
        mirrored = self._settings.flip and random.random() < 0.5
        return (image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if mirrored else image), mirrored
