"""The files in folders, without the litter that systems and tools leave there."""

import glob
import heapq
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gridsight.core.errors import GridsightError
from gridsight.core.images import IMAGE_SUFFIXES
from gridsight.data.limits import MAX_NESTING
from gridsight.data.names import tidy
from gridsight.data.paths import File, PathColumn, PathColumnBuilder

_LITTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "lost+found", "system volume information"}


def is_litter(name: str) -> bool:
    # `~$` marks the lock file of an open spreadsheet.
    return name.startswith((".", "~$")) or name.lower() in _LITTER


def is_image(name: str) -> bool:
    return name[name.rfind(".") :].lower() in IMAGE_SUFFIXES


def image_stem(name: str) -> str:
    """A name without its image suffix. Any other dot belongs to the name, as in `scan.v2`."""
    return name.rpartition(".")[0] if is_image(name) else name


class Contents(NamedTuple):
    """The names in one folder, sorted."""

    folders: list[str]
    images: list[str]
    others: list[str]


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
                raise GridsightError(f"{root}: folders are nested deeper than the limit of {MAX_NESTING}")
            yield folder, self[folder]
            pending += [(folder / name, (*above, real)) for name in reversed(self[folder].folders)]

    def has_images(self, root: Path) -> bool:
        return any(contents.images for _, contents in self.walk(root))


def _scan(folder: Path) -> Contents:
    contents = Contents([], [], [])
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if is_litter(entry.name):
                    continue
                files = contents.images if is_image(entry.name) else contents.others
                (contents.folders if entry.is_dir() else files).append(entry.name)
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        raise GridsightError(f"{folder}: cannot be listed ({error.strerror})") from error
    contents.folders.sort(key=tidy)
    contents.images.sort()
    contents.others.sort()
    return contents


def find_images(inputs: Sequence[str | os.PathLike[str]]) -> PathColumn:
    """The images that files, globs and folders stand for, in the order given and sorted within each.

    A missing file among good inputs is returned like any other, to fail on its own later.
    """
    found, missing = PathColumnBuilder(), 0
    for given in inputs:
        path = Path(given).expanduser()
        if path.is_dir():
            images = _images_below(path)
        elif path.exists() or not glob.has_magic(str(given)):
            images = iter([File.at(path)])
            missing += not path.exists()
        else:
            images = map(File.at, _images_matching(str(path)))
        if (first := next(images, None)) is None:
            raise GridsightError(f"{given}: {'holds' if path.is_dir() else 'matches'} no images")
        for image in itertools.chain([first], images):
            found.append(image)
    paths = found.build()
    if missing == len(paths):
        raise GridsightError(f"{paths[0]}: no such file or folder" if paths else "no images were given")
    return paths


def _images_below(root: Path) -> Iterator[File]:
    """In the order of their paths, without the memory that sorting a `Path` for each would take."""
    folders = dict(Listing().walk(root))

    def within(folder: Path) -> Iterator[File]:
        contents = folders[folder]
        below = {name for name in contents.folders if folder / name in folders}
        for name in heapq.merge(contents.images, sorted(below)):
            yield from within(folder / name) if name in below else [File(folder, name)]

    return within(root)


def _images_matching(pattern: str) -> list[Path]:
    spelled_out = Path(pattern).parts
    found: set[Path] = set()
    for match in map(Path, glob.iglob(pattern, recursive=True)):  # noqa: PTH207  (`Path.glob` needs a root)
        if any(is_litter(part) and part not in spelled_out for part in match.parts):
            continue
        if match.is_dir():
            found.update(file.path for file in _images_below(match))
        elif is_image(match.name):
            found.add(match)
    return sorted(found)
