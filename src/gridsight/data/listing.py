"""The files in folders, without the litter that systems and tools leave there."""

import os
from bisect import bisect_left
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from gridsight.core.errors import GridsightError
from gridsight.core.images import IMAGE_SUFFIXES
from gridsight.data.limits import MAX_NESTING
from gridsight.data.names import tidy

DRAWING_MARK = "drawn by gridsight"
CROP_MARK = "cropped by gridsight"

_RUN_FILES = {"run.json", "checkpoint.safetensors", "model.safetensors"}
_LITTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "lost+found", "system volume information"}


def is_litter(name: str) -> bool:
    # `~$` marks the lock file of an open spreadsheet.
    return name.startswith((".", "~$")) or name.lower() in _LITTER


def is_image(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def is_drawing(path: Path) -> bool:
    return _has_comment(path, DRAWING_MARK)


def is_crop(path: Path) -> bool:
    return _has_comment(path, CROP_MARK)


def _has_comment(path: Path, mark: str) -> bool:
    """gridsight marks the pictures that it writes with a comment in their header."""
    try:
        with path.open("rb") as file:
            return mark.encode() in file.read(4096)
    except OSError:
        return False


def image_stem(name: str) -> str:
    """A name without its image suffix. Any other dot belongs to the name, as in `scan.v2`."""
    return name.rpartition(".")[0] if is_image(name) else name


class Contents(NamedTuple):
    """The names in one folder, sorted."""

    folders: list[str]
    images: list[str]
    others: list[str]

    def with_stem(self, stem: str) -> list[str]:
        """The images that are called `stem` and a suffix."""
        start, end = (
            bisect_left(self.images, stem + "."),
            bisect_left(self.images, stem + "/"),
        )  # "/" follows "."
        return [name for name in self.images[start:end] if image_stem(name) == stem]


class Listing:
    """Lists each folder once, however often it is asked."""

    def __init__(self) -> None:
        self._contents: dict[Path, Contents] = {}

    def __getitem__(self, folder: Path) -> Contents:
        """Empty for a folder that does not exist."""
        if (contents := self._contents.get(folder)) is None:
            contents = self._contents[folder] = _scan(folder)
        return contents

    def walk(
        self, root: Path, avoid: Callable[[Path], bool] = lambda _: False
    ) -> Iterator[tuple[Path, Contents]]:
        """`root` and every folder below it, through links but never round a loop of them."""
        pending: list[tuple[Path, tuple[Path, ...]]] = [(root, ())]
        while pending:
            folder, above = pending.pop()
            if (real := folder.resolve()) in above or avoid(folder):
                continue
            if len(above) > MAX_NESTING:
                raise GridsightError(
                    f"{root}: folders are nested deeper than the limit of {MAX_NESTING}: name a subfolder"
                )
            yield folder, self[folder]
            pending += [(folder / name, (*above, real)) for name in reversed(self[folder].folders)]

    def has_images(self, root: Path) -> bool:
        return any(contents.images for _, contents in self.walk(root, self.is_run))

    def is_run(self, folder: Path) -> bool:
        """Whether gridsight wrote the folder. Runs go in `runs/`, even if that lies in a dataset."""
        if folder.name == "runs" and not self[folder].images:
            return all(
                self.is_run(folder / name) or not any(self[folder / name]) for name in self[folder].folders
            )
        return len(_RUN_FILES.intersection(self[folder].others)) > (folder.parent.name != "runs")


def _scan(folder: Path) -> Contents:
    contents = Contents([], [], [])
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if is_litter(entry.name):
                    continue
                files = contents.images if is_image(entry.name) else contents.others
                (contents.folders if entry.is_dir() else files).append(entry.name)
    except FileNotFoundError, NotADirectoryError:
        pass
    except OSError as error:
        raise GridsightError(
            f"{folder}: cannot be listed ({error.strerror}): check its permissions"
        ) from error
    contents.folders.sort(key=tidy)
    contents.images.sort()
    contents.others.sort()
    return contents
