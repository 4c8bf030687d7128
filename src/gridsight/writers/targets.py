"""What the writers share."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO, TypeAlias

from gridsight.core.errors import GridsightError
from gridsight.core.files import replacing
from gridsight.core.results import Detections, Failure, Prediction
from gridsight.data import names
from gridsight.data.readers.text import start_of

Write: TypeAlias = Callable[[Prediction | Failure], None]


def image_of(result: Prediction | Failure) -> Path:
    if not isinstance(result.source, str | os.PathLike):
        raise GridsightError("only predictions for image files can be written out, not for images in memory")
    return Path(result.source)


def mirrored(
    folder: Path, images: Sequence[Path], rename: Callable[[Path], Path], reserved: Mapping[str, str]
) -> dict[Path, Path]:
    """Each image's own file in `folder`. Subfolders are kept, so that equal names in two do not collide.

    `reserved` says what else will be written there, by file name.
    """
    full = {image: Path(os.path.normpath(image.absolute())) for image in images}
    top = os.path.commonpath({path.parent for path in full.values()}) if full else ""
    targets = {image: folder / rename(path.relative_to(top)) for image, path in full.items()}
    # Folded, because the folder may be on a system that ignores case.
    owners: dict[str, object] = {names.folded(str(folder / name)): use for name, use in reserved.items()}
    for image, target in targets.items():
        if (other := owners.setdefault(names.folded(str(target)), full[image])) != full[image]:
            raise GridsightError(f"{target}: would be the file of both {other} and {image}: rename one")
    return targets


def boxes_only(target: Path, write: Callable[[Detections], None]) -> Write:
    """A `Write` for a format of boxes. An image that failed gets no entry, rather than an empty one."""

    def checked(result: Prediction | Failure) -> None:
        if isinstance(result, Detections):
            write(result)
        elif not isinstance(result, Failure):
            raise GridsightError(f"{target}: this format holds boxes, and a classifier gives none")

    return checked


def refuse_other_files(path: Path, signatures: tuple[str, ...], what: str, encoding: str = "utf-8") -> None:
    """Only our own earlier output, known by how it starts, may be replaced."""
    if path.exists():
        start = start_of(path) if path.is_file() else b"?"
        if start and not start.startswith(tuple(signature.encode(encoding) for signature in signatures)):
            raise GridsightError(f"{path}: exists and is not {what}, so it is not replaced")


@contextmanager
def results_file(
    path: Path, signatures: tuple[str, ...], what: str = "a file of predictions", encoding: str = "utf-8"
) -> Iterator[TextIO]:
    """A text file that may replace an earlier one of its kind and nothing else."""
    refuse_other_files(path, signatures, what, encoding)
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding=encoding, errors="backslashreplace", newline="") as file,
    ):
        yield file
