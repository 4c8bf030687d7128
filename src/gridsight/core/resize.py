"""The one path from a file to a network's input pixels. Validation, `eval` and `predict` all take it."""

from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from msgspec import Meta
from msgspec.structs import replace
from PIL import Image

from gridsight.core.arrays import Pixels
from gridsight.core.images import Decoded, ImageSource, decode
from gridsight.core.pixels import IntensityRange
from gridsight.core.settings import Settings

Side = Annotated[int, Meta(ge=32, le=8192)]
type Interpolation = Literal["bilinear", "bicubic"]
type Fit = Literal["crop", "pad", "stretch"]

PADDING_GREY = 114
FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}

# Past this, scaling the whole image to keep only its centre would cost far more than the crop is worth.
LONGEST_WHOLE_ASPECT = 8


class Prepared(NamedTuple):
    pixels: Pixels
    """(H, W, 3) RGB."""
    size: tuple[int, int]
    """Width and height of the upright original."""


class _Preprocessing(Settings, frozen=True, kw_only=True, tag_field="kind"):
    intensity_range: IntensityRange | None = None
    """Fitted to the training images, if they were deep. Without it, each deep image is scaled by itself."""

    def __post_init__(self) -> None:
        if self.intensity_range and not self.intensity_range[0] < self.intensity_range[1]:
            raise ValueError("the intensity range does not rise")

    def decode(self, source: ImageSource, *, short_side: int = 0) -> Decoded:
        """The image as this model's network is to see it, before any resizing."""
        return decode(source, short_side=short_side, intensity_range=self.intensity_range)


class Square(_Preprocessing, frozen=True, tag="square"):
    """Scale the short side to `short_side`, then keep the central square of `size` pixels.

    With a `fit` of `pad` or `stretch`, the image is first made square, so that none of it is cut off.
    """

    size: Side
    short_side: Side
    interpolation: Interpolation = "bilinear"
    fit: Fit = "crop"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.short_side < self.size:
            raise ValueError("the short side is smaller than the crop")

    def prepare(self, source: ImageSource) -> Prepared:
        decoded = self.decode(source, short_side=self.short_side)
        return Prepared(self.centre(decoded, self.short_side, (self.size, self.size)), decoded.size)

    def fitted(self, decoded: Decoded, side: int) -> Decoded:
        """The whole image in a square of `side` pixels; for `crop`, the image as it is."""
        if self.fit == "crop":
            return decoded
        spans = decoded.size if self.fit == "stretch" else (max(decoded.size),) * 2
        width, height = (
            max(1, round(side * own / span)) for own, span in zip(decoded.size, spans, strict=True)
        )
        square = Image.new("RGB", (side, side), (PADDING_GREY,) * 3)
        shrunk = decoded.image.resize((width, height), FILTERS[self.interpolation])
        square.paste(shrunk, ((side - width) // 2, (side - height) // 2))
        return Decoded(square, square.size)

    def centre(self, decoded: Decoded, short_side: int, most: tuple[int, int]) -> Pixels:
        """The middle of the image at that short side, no wider and no taller than `most`."""
        image, size = self.fitted(decoded, short_side)
        # Rounded as torchvision and timm round, since published accuracies were measured on their pixels.
        width, height = (int(short_side * side / min(size)) for side in size)
        kept = min(width, most[0]), min(height, most[1])
        left, top = round((width - kept[0]) / 2), round((height - kept[1]) / 2)
        crop = (left, top, left + kept[0], top + kept[1])
        resample = FILTERS[self.interpolation]
        if max(size) <= LONGEST_WHOLE_ASPECT * min(size):
            return np.asarray(image.resize((width, height), resample).crop(crop))
        x1, y1, x2, y2 = np.multiply(crop, (image.width / width, image.height / height) * 2)
        return np.asarray(image.resize(kept, resample, (x1, y1, min(x2, image.width), min(y2, image.height))))


class WholeImage(_Preprocessing, frozen=True, tag="whole_image"):
    """Scale the whole image until its short side is `short_side` or its long side is `long_side`."""

    short_side: Side
    long_side: Side
    multiple: Annotated[int, Meta(ge=1, le=128)] = 32
    """Both sides are rounded to this, so that maps line up and few distinct shapes reach an engine."""

    def scale(self, size: tuple[int, int]) -> float:
        return min(self.short_side / min(size), self.long_side / max(size))

    def at(self, short_side: int) -> Self:
        """The same rule at another scale."""
        return replace(self, short_side=short_side, long_side=self.long_side * short_side // self.short_side)

    def input_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """The width and height at which a network sees an image of `size`."""
        scale = self.scale(size)
        width, height = (max(32, round(side * scale / self.multiple) * self.multiple) for side in size)
        return width, height

    def prepare(self, source: ImageSource) -> Prepared:
        decoded = self.decode(source, short_side=self.short_side)
        return Prepared(self.whole(decoded), decoded.size)

    def whole(self, decoded: Decoded) -> Pixels:
        return np.asarray(decoded.image.resize(self.input_size(decoded.size), Image.Resampling.BILINEAR))


type Resize = Square | WholeImage
