"""Real `Model`s around engines whose outputs are known."""

import io
import threading

import numpy as np
from PIL import Image

from gridsight.core.card import Card, Category
from gridsight.core.detector import DetectorSettings
from gridsight.core.resize import Square, WholeImage
from gridsight.inference.model import Model

MARKUP = '<img src=x onerror="document.title=1">'
NAMES = ("red", "green", MARKUP)
CLASSES = tuple(map(Category, NAMES))
TOKEN = "a-secret-of-some-length"


class ColourEngine:
    """The logits are the mean colour, which for a black image is not a number. It waits for `gate`."""

    name = "colours"

    def __init__(self):
        self.gate = threading.Event()
        self.gate.set()

    def run(self, images):
        for pixels in images:
            self.gate.wait(60)
            yield pixels.mean((0, 1), np.float32) / 64 + (0 if pixels.any() else np.nan), np.zeros(1)


class BlueBoxEngine:
    """Finds the box around an image's blue pixels."""

    name = "boxes"

    def run(self, images):
        for pixels in images:
            rows, columns = np.nonzero(pixels[..., 0] < 128)
            box = np.float32([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]])
            yield box, np.float32([0.9]), np.array([2]), np.zeros(1)


def colour_classifier():
    return Model(Card(architecture="resnet18", classes=CLASSES, resize=Square(32, 32)), ColourEngine())


def box_detector():
    card = Card(
        architecture="rfcn_resnet18",
        detector=DetectorSettings(),
        classes=CLASSES,
        resize=WholeImage(320, 640),
        thresholds=(0.5,) * 3,
    )
    return Model(card, BlueBoxEngine())


def encoded(image, form="PNG", **options):
    image.save(file := io.BytesIO(), form, **options)
    return file.getvalue()


def plain(colour, size=(40, 40)):
    return encoded(Image.new("RGB", size, colour))
