"""The images that `predict`'s files, globs and folders stand for."""

import glob
import heapq
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from gridsight.core.errors import GridsightError
from gridsight.core.files import expanded
from gridsight.data.listing import Listing, is_image, is_litter
from gridsight.data.paths import File, PathColumn, PathColumnBuilder


def find_images(inputs: Sequence[str | os.PathLike[str]]) -> PathColumn:
    """In the order given, and sorted within each input.

    A missing file among good inputs is returned like any other, to fail on its own later.
    """
    found, missing = PathColumnBuilder(), 0
    for given in inputs:
        path = expanded(given)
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
