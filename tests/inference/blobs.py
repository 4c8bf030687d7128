"""A detector that needs no training, and videos for it: the real pipeline around an engine of ten lines."""

from fractions import Fraction

import av
import numpy as np

from gridsight.core.card import Card, Category
from gridsight.core.detector import DetectorSettings
from gridsight.core.resize import WholeImage
from gridsight.inference.model import Model

NAMES = ("red", "green", "blue")


class BlobEngine:
    """Boxes the pixels of each primary colour, and scores them by their brightness."""

    name = "blobs"

    def run(self, images):
        for pixels in images:
            boxes, scores = np.zeros((3, 4), np.float32), np.zeros(3, np.float32)
            for channel in range(3):
                lead = pixels[..., channel].astype(int) - np.delete(pixels, channel, 2).max(2)
                rows, columns = np.nonzero(lead > max(40, lead.max() / 2))
                if len(rows):
                    boxes[channel] = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
                    scores[channel] = np.median(lead[rows, columns]) / 255
            order = np.argsort(-scores)
            yield boxes[order], scores[order], order, pixels.mean((0, 1), np.float32)


def blob_model():
    card = Card(
        architecture="rfcn_resnet18",
        detector=DetectorSettings(),
        classes=tuple(map(Category, NAMES)),
        resize=WholeImage(64, 128),
        thresholds=(0.6,) * 3,
        tile=64,
    )
    return Model(card, BlobEngine())


def picture(*blobs, size=(96, 64)):
    """Each blob is a channel, a left, a top and optionally a brightness. Its side is 16 pixels."""
    pixels = np.zeros((size[1], size[0], 3), np.uint8)
    for channel, left, top, *brightness in blobs:
        pixels[top : top + 16, left : left + 16, channel] = brightness or 255
    return pixels


def moving(count, size=(96, 64)):
    """A red square that moves two pixels to the right in each frame."""
    return [picture((0, 2 * step, 8), size=size) for step in range(count)]


def write_video(path, frames, *, times=None, codec="h264", prepare=None, **container_options):
    """At ten frames a second, unless `times` gives each frame's in seconds."""
    with av.open(str(path), "w", container_options=container_options) as container:
        stream = container.add_stream(codec, 10)
        context = stream.codec_context
        context.height, context.width = frames[0].shape[:2]
        context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        context.gop_size, context.time_base = 5, Fraction(1, 100 if times else 10)
        if prepare:
            prepare(stream)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = round(100 * times[index]) if times else index
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path
