"""Training images, decoded once where memory allows."""

import threading
from pathlib import Path

from PIL import Image

from gridsight.core.images import Decoded, decode

_CACHE_BYTES = 2 << 30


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
