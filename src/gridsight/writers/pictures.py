"""Predictions drawn on copies of their images."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from PIL import Image, PngImagePlugin

from gridsight.core.errors import GridsightError
from gridsight.core.files import replacing
from gridsight.core.results import Failure, Prediction
from gridsight.data.readers.text import start_of
from gridsight.writers.targets import Write, image_of, mirrored

_MARK = "drawn by gridsight"
"""A comment in each picture's header, by which a later run knows that it may replace the file."""


@contextmanager
def picture_writer(folder: Path, images: Sequence[Path]) -> Iterator[Write]:
    """A JPEG or PNG for each of `images`, under its own name. Only earlier drawings are ever replaced."""
    targets = mirrored(folder, images, _picture_name, {})
    for target in targets.values():
        refuse_to_replace(target)

    def write(result: Prediction | Failure) -> None:
        if not isinstance(result, Failure):
            save_picture(result.draw(), targets[image_of(result)])

    yield write


def refuse_to_replace(path: Path) -> None:
    if path.exists() and not _is_drawing(path):
        raise GridsightError(f"{path}: exists and was not drawn by gridsight, so it is not replaced")


def save_picture(picture: Image.Image, path: Path) -> None:
    text = PngImagePlugin.PngInfo()
    text.add_text("Comment", _MARK)
    # Each format takes the options that it knows. A colour profile would push the mark out of the header.
    with replacing(path) as scratch:
        picture.save(scratch, quality=92, comment=_MARK, pnginfo=text, compress_level=1, icc_profile=None)


def without_earlier_drawings(images: list[Path], folder: Path) -> list[Path]:
    """For inputs that enclose `folder`, as in `predict . --draw drawn` run twice."""
    inside = folder.absolute()
    others = [path for path in images if not (path.absolute().is_relative_to(inside) and _is_drawing(path))]
    return others or images


def _is_drawing(path: Path) -> bool:
    return path.is_file() and _MARK.encode() in start_of(path)


def _picture_name(image: Path) -> Path:
    return (
        image if image.suffix.lower() in (".jpg", ".jpeg", ".png") else image.with_name(f"{image.name}.jpg")
    )
