"""Boxes and captions drawn on a picture, scaled so that they stay legible at any size."""

import colorsys
import functools
import importlib.util
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from gridsight.core.arrays import Floats, Indices

Colour = tuple[int, int, int]

_GOLDEN_RATIO = 0.618034
_EAST_ASIAN_FONTS = ("NotoSansCJK-Regular.ttc", "Arial Unicode.ttf", "malgun.ttf")
"""Linux's, macOS's and Windows's. Pillow looks for them in the system's folders."""


def matplotlib_file(name: str) -> Path:
    """One of the fonts and sample photos that matplotlib ships, found without the wait for its import."""
    package = importlib.util.find_spec("matplotlib")
    assert package is not None
    assert package.origin is not None
    return Path(package.origin).with_name("mpl-data") / name


def font_for(text: str, height: int) -> ImageFont.FreeTypeFont:
    """DejaVu Sans has no Chinese, Japanese or Korean, so those get the system's font if it has one."""
    return _font(height, any(unicodedata.east_asian_width(char) in "WF" for char in text))


@functools.lru_cache(maxsize=16)
def _font(height: int, east_asian: bool) -> ImageFont.FreeTypeFont:
    """Cached, since a video would search the system's folders again for each frame."""
    if east_asian:
        for name in _EAST_ASIAN_FONTS:
            with suppress(OSError):
                return ImageFont.truetype(name, height)
    return ImageFont.truetype(matplotlib_file("fonts/ttf/DejaVuSans.ttf"), height)


def class_colour(index: int) -> Colour:
    """A light colour that black text reads well on; neighbouring indices get distant hues."""
    red, green, blue = colorsys.hsv_to_rgb((0.33 + index * _GOLDEN_RATIO) % 1, 0.6, 1)
    return round(red * 255), round(green * 255), round(blue * 255)


def boxed(
    image: Image.Image, boxes: Floats, labels: Sequence[str], indices: Indices, scores: Floats
) -> Image.Image:
    """A copy of `image` with (N, 4) pixel boxes, given best first, coloured by class index."""
    pen = _Pen(image, labels, text_fraction=1 / 55)
    # Worst first and tags last, so that nothing hides the best detections' names.
    rows = list(zip(boxes.tolist(), labels, indices.tolist(), scores.tolist(), strict=True))[::-1]
    for box, _, index, _ in rows:
        pen.outline(box, class_colour(index))
    for (left, top, _, _), label, index, score in rows:
        pen.tag(left, top - pen.line_height, f"{label} {score:.2f}", class_colour(index))
    return pen.image


def captioned(image: Image.Image, labels: Sequence[str], scores: Floats) -> Image.Image:
    """A copy of `image` with a line per class in its top left corner."""
    pen = _Pen(image, labels, text_fraction=1 / 30)
    for line, (label, score) in enumerate(zip(labels, scores, strict=True)):
        pen.tag(0, line * pen.line_height, f"{label} {score:.2f}", class_colour(0) if line == 0 else "white")
    return pen.image


class _Pen:
    def __init__(self, image: Image.Image, labels: Sequence[str], text_fraction: float) -> None:
        self.image = image.copy()
        self._canvas = ImageDraw.Draw(self.image)
        text_height = max(11, round(max(image.size) * text_fraction))
        self._font = font_for("".join(labels), text_height)
        self._margin = max(2, text_height // 6)
        self.line_height = text_height + 2 * self._margin

    def outline(self, box: Sequence[float], colour: Colour) -> None:
        self._canvas.rectangle(box, outline=colour, width=self._margin)

    def tag(self, left: float, top: float, text: str, colour: Colour | str) -> None:
        """Text on a filled strip, moved inside the picture if it would stick out."""
        text = " ".join(text.split())
        width = self._canvas.textlength(text, self._font) + 2 * self._margin
        left, top = max(0, min(left, self.image.width - width)), max(0, top)
        self._canvas.rectangle((left, top, left + width, top + self.line_height), fill=colour)
        self._canvas.text((left + self._margin, top + self.line_height / 2), text, "black", self._font, "lm")
