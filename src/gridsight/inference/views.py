"""Test-time protocols: which crops, mirrors and scales of an image a network is shown."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gridsight.core.arrays import Pixels
from gridsight.core.card import Card
from gridsight.core.choices import ViewsName, require_choice
from gridsight.core.errors import GridsightError
from gridsight.core.images import ImageSource
from gridsight.core.resize import LONGEST_WHOLE_ASPECT, WholeImage

_GRID = 5
_LARGEST_SCALE = 2048


class ImageViews(NamedTuple):
    groups: list[list[Pixels]]
    """(H, W, 3) RGB views. Each group has the same weight in the average, however many views it has."""
    size: tuple[int, int]
    """Width and height of the upright original."""


@dataclass(frozen=True)
class Views:
    name: ViewsName = "center"
    scales: Sequence[int] = ()
    """Short sides in pixels; by default, the card's."""

    def check(self, card: Card) -> None:
        require_choice(self.name, ViewsName)
        resize = card.resize
        if isinstance(resize, WholeImage) and self.name != "center":
            raise GridsightError(
                f"{card.architecture}: a detector takes scales, but no '{self.name}' views; leave out --views"
            )
        least = 32 if isinstance(resize, WholeImage) else resize.size
        most = max(_LARGEST_SCALE, resize.short_side)
        for scale in self.scales:
            if not least <= scale <= most:
                raise GridsightError(f"scale {scale}: must be from {least} to {most} pixels for this model")

    def of(self, source: ImageSource, card: Card) -> ImageViews:
        resize = card.resize
        if self.name == "center" and not self.scales:
            pixels, size = resize.prepare(source)
            return ImageViews([[pixels]], size)
        scales = self.scales or (resize.short_side,)
        decoded = resize.decode(source, short_side=max(scales))
        if isinstance(resize, WholeImage):
            return ImageViews([[resize.at(scale).whole(decoded)] for scale in scales], decoded.size)
        if self.name == "center":
            crop = resize.size, resize.size
            return ImageViews([[resize.centre(decoded, scale, crop)] for scale in scales], decoded.size)
        wholes = [resize.centre(decoded, scale, (LONGEST_WHOLE_ASPECT * scale,) * 2) for scale in scales]
        groups = [_cut(whole, name, resize.size) for name in self.name.split("+") for whole in wholes]
        return ImageViews([[*views, *(view[:, ::-1] for view in views)] for views in groups], decoded.size)


def _cut(whole: Pixels, name: str, side: int) -> list[Pixels]:
    """The views before mirroring. They share the memory of `whole`."""
    if name == "dense":
        return [whole]
    if name == "ten-crop":
        places = [(0, 0), (0, 1), (1, 0), (1, 1), (0.5, 0.5)]
    else:
        shares = np.linspace(0, 1, _GRID).tolist()
        places = list(itertools.product(shares, shares))
    corners = np.round(np.multiply(places, np.subtract(whole.shape[:2], side))).astype(int)
    return [whole[top : top + side, left : left + side] for top, left in corners]
