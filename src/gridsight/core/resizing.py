"""The one path from a file to a network's input pixels. Validation, `eval` and `predict` all take it."""

from typing import Annotated, Literal, NamedTuple, TypeAlias

import numpy as np
from msgspec import Meta
from PIL import Image

from gridsight.core.architecture import Settings
from gridsight.core.arrays import Pixels
from gridsight.core.images import ImageSource, decode

Side = Annotated[int, Meta(ge=32, le=8192)]
Interpolation: TypeAlias = Literal["bilinear", "bicubic"]

FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}

# Past this, scaling the whole image to keep only its centre would cost far more than the crop is worth.
_LONGEST_WHOLE_ASPECT = 8


class Prepared(NamedTuple):
    pixels: Pixels
    """(H, W, 3) RGB."""
    size: tuple[int, int]
    """Width and height of the upright original."""


class CentreCrop(Settings, frozen=True, tag="centre_crop", tag_field="kind"):
    """Scale the short side to `short_side`, then keep the central square of `size` pixels."""

    size: Side
    short_side: Side
    interpolation: Interpolation = "bilinear"

    def prepare(self, source: ImageSource) -> Prepared:
        image, size = decode(source, short_side=self.short_side)
        # Rounded as torchvision and timm round, since published accuracies were measured on their pixels.
        width, height = (int(self.short_side * side / min(size)) for side in size)
        left, top = round((width - self.size) / 2), round((height - self.size) / 2)
        crop = (left, top, left + self.size, top + self.size)
        resample = FILTERS[self.interpolation]
        if max(size) <= _LONGEST_WHOLE_ASPECT * min(size):
            image = image.resize((width, height), resample).crop(crop)
        else:
            x1, y1, x2, y2 = np.multiply(crop, (image.width / width, image.height / height) * 2)
            box = (x1, y1, min(x2, image.width), min(y2, image.height))
            image = image.resize((self.size, self.size), resample, box)
        return Prepared(np.asarray(image), size)


class WholeImage(Settings, frozen=True, tag="whole_image", tag_field="kind"):
    """Scale the whole image until its short side is `short_side` or its long side is `long_side`."""

    short_side: Side
    long_side: Side
    multiple: Annotated[int, Meta(ge=1, le=128)] = 32
    """Both sides are rounded to this, so that maps line up and few distinct shapes reach an engine."""

    def scale(self, size: tuple[int, int]) -> float:
        return min(self.short_side / min(size), self.long_side / max(size))

    def prepare(self, source: ImageSource) -> Prepared:
        image, size = decode(source, short_side=self.short_side)
        scale = self.scale(size)
        width, height = (max(32, round(side * scale / self.multiple) * self.multiple) for side in size)
        return Prepared(np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)), size)


Resize: TypeAlias = CentreCrop | WholeImage
