"""The images and videos that `predict`'s files, globs, folders, URLs and camera numbers stand for."""

import glob
import heapq
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from gridsight.core.errors import GridsightError, UnreadableImage
from gridsight.core.files import expanded
from gridsight.core.video import Video, is_url, is_video
from gridsight.data.listing import Listing, is_image, is_litter
from gridsight.data.paths import File, PathColumn, PathColumnBuilder

type Location = str | os.PathLike[str] | int
type Found = PathColumn | list[Path | Video]
"""Files are paths, and cameras and URLs are `Video`s. Files alone are held compactly."""


def find_inputs(inputs: Sequence[Location]) -> Found:
    """In the order given, and sorted within each input.

    A missing file among good inputs is returned like any other, to fail on its own later.
    """
    files, streams, count, missing = PathColumnBuilder(), [], 0, 0
    for given in inputs:
        if stream := stream_at(given):
            streams.append((count, stream))
            continue
        assert not isinstance(given, int)
        if (several := files_in(given)) is None:
            missing += not os.path.exists(expanded(given))  # noqa: PTH110  (`Path.exists` can raise)
        for file in several or [File.at(expanded(given))]:
            files.append(file)
            count += 1
    paths = files.build()
    if not streams:
        if missing == len(paths):
            raise GridsightError(f"{paths[0]}: no such file or folder" if paths else "no images were given")
        return paths
    found: list[Path | Video] = list(paths)
    for position, stream in reversed(streams):
        found.insert(position, stream)
    return found


def shard_of(found: Found, shard: slice) -> Found:
    return found.subset(np.arange(len(found))[shard]) if isinstance(found, PathColumn) else found[shard]


def has_frames(item: Path | Video) -> bool:
    return isinstance(item, Video) or is_video(item.name)


def stream_at(given: object) -> Video | None:
    """The camera or stream that `given` names, if it does. A file or folder called `0` comes first."""
    if isinstance(given, str) and given.isdecimal() and len(given) <= 2 and not Path(given).exists():
        return Video(int(given))
    if isinstance(given, str) and is_url(given):
        return Video(given)
    return Video(given) if type(given) is int and given >= 0 else None


def files_in(given: str | os.PathLike[str]) -> Iterator[File] | None:
    """The images and videos in a folder or of a glob, sorted. None for one file, even if absent."""
    path = expanded(given)
    if is_folder := os.path.isdir(path):  # noqa: PTH112
        files = _files_below(path)
    elif glob.has_magic(os.fspath(given)) and not os.path.exists(path):  # noqa: PTH110
        files = map(File.at, _files_matching(str(path)))
    else:
        return None
    if (first := next(files, None)) is None:
        raise UnreadableImage(
            f"{given}: {'holds' if is_folder else 'matches'} no images or videos; check the path"
        )
    return itertools.chain([first], files)


def _files_below(root: Path) -> Iterator[File]:
    """In the order of their paths, without the memory that sorting a `Path` for each would take."""
    folders = dict(Listing().walk(root))

    def within(folder: Path) -> Iterator[File]:
        contents = folders[folder]
        below = {name for name in contents.folders if folder / name in folders}
        for name in heapq.merge(contents.images, filter(is_video, contents.others), sorted(below)):
            yield from within(folder / name) if name in below else [File(folder, name)]

    return within(root)


def _files_matching(pattern: str) -> list[Path]:
    spelled_out = Path(pattern).parts
    found: set[Path] = set()
    for match in map(Path, glob.iglob(pattern, recursive=True)):  # noqa: PTH207  (`Path.glob` needs a root)
        if any(is_litter(part) and part not in spelled_out for part in match.parts):
            continue
        if match.is_dir():
            found.update(file.path for file in _files_below(match))
        elif is_image(match.name) or is_video(match.name):
            found.add(match)
    return sorted(found)
