"""The ways of cropping a training square from an image."""

import math

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image

from gridsight.core.card import Card
from gridsight.core.images import Decoded
from gridsight.core.resize import Square
from gridsight.training.augment import log_uniform, resized_crop
from gridsight.training.recipes.classifier import ClassifierAugmentation

_STRETCH = (3 / 4, 4 / 3)
_AREAS = (0.08, 1.0)
_AREA_ATTEMPTS = 10
_SHIFT = 1 / 8
"""Of the side: CIFAR's 4 pixels."""


class SquareCropper:
    def __init__(self, card: Card, settings: ClassifierAugmentation) -> None:
        assert isinstance(card.resize, Square)
        self._resize, self._settings = card.resize, settings
        # The paper pads with zeros after normalising, which is the mean colour before.
        self._padding = tuple(round(255 * mean) for mean in card.normalisation.mean)

    @property
    def useful_short_side(self) -> float:
        """Past this, more resolution would not show in a crop."""
        magnifications = {"zoom": max(self._settings.zoom), "area": 1 / math.sqrt(_AREAS[0])}
        if self._settings.crop == "scale":
            return max(self._settings.scales)
        return self._resize.short_side * magnifications.get(self._settings.crop, 1)

    def __call__(self, decoded: Decoded, random: Generator) -> Image.Image:
        side, crop = self._resize.size, self._settings.crop
        if crop in ("none", "shift"):
            centre = Image.fromarray(self._resize.centre(decoded, self._resize.short_side, (side, side)))
            if crop == "none":
                return centre
            reach = round(side * _SHIFT)
            shifted = Image.new("RGB", centre.size, self._padding)
            shifted.paste(centre, tuple(random.integers(-reach, reach + 1, 2).tolist()))
            return shifted
        decoded = self._resize.fitted(decoded, round(self.useful_short_side))
        extent = self._extent(decoded.size, random)
        if self._resize.fit != "crop" and (extent > decoded.size).any():  # Zooming out keeps the edges.
            margin = np.ceil(extent - decoded.size).clip(0).astype(int)
            canvas = Image.new("RGB", tuple((decoded.size + margin).tolist()), self._padding)
            canvas.paste(decoded.image, tuple(random.integers(margin + 1).tolist()))
            decoded = Decoded(canvas, canvas.size)
        extent = np.minimum(extent, decoded.size)
        start = random.random(2) * (decoded.size - extent)
        (x1, y1), (x2, y2) = start, start + extent
        return resized_crop(decoded, (x1, y1, x2, y2), (side, side))

    def _extent(self, size: tuple[int, int], random: Generator) -> NDArray[np.float64]:
        """The width and height of the crop in the original's pixels."""
        settings, spanned = self._settings, min(size) * self._resize.size
        if settings.crop == "scale":
            return np.full(2, spanned / random.integers(min(settings.scales), max(settings.scales) + 1))
        if settings.crop == "zoom":
            return spanned / self._resize.short_side / log_uniform(random, settings.zoom) * _stretch(random)
        for _ in range(_AREA_ATTEMPTS):
            extent = math.sqrt(math.prod(size) * random.uniform(*_AREAS)) * _stretch(random)
            if (extent <= size).all():
                return extent
        return np.full(2, float(min(size)))


def _stretch(random: Generator) -> NDArray[np.float64]:
    """Factors for the width and height that keep the area."""
    return math.sqrt(log_uniform(random, _STRETCH)) ** np.array([1.0, -1.0])
