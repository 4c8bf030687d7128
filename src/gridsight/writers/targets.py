"""What the writers share: which file each input's results go to, and which files may be replaced."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import TextIO

from gridsight.core.errors import GridsightError
from gridsight.core.files import Output, require_writable
from gridsight.core.results import Classification, Detections, Result
from gridsight.core.video import Frame, Video
from gridsight.data import names
from gridsight.data.inputs import has_frames
from gridsight.data.listing import Listing

type Write = Callable[[Result], None]
type Origin = Path | Video
"""A file, or a camera or stream."""

WHOLE = slice(0, None, 1)
"""The shard that is all of the inputs."""


def origin_of(result: Result) -> Origin:
    source = result.source.video if isinstance(result.source, Frame) else result.source
    if isinstance(source, Video):
        return source.location if isinstance(source.location, Path) else source
    if not isinstance(source, str | os.PathLike):
        raise GridsightError("an image in memory has no name to be written under; save it, and give its path")
    return Path(source)


def still_images(inputs: Iterable[Origin]) -> list[Path]:
    return [one for one in inputs if isinstance(one, Path) and not has_frames(one)]


class Targets:
    """Each input's own file in a folder. Subfolders are kept, so that equal names in two do not collide."""

    def __init__(
        self,
        folder: Path,
        inputs: Sequence[Origin],
        rename: Callable[[Path], Path],
        reserved: Mapping[str, str] | None = None,
    ) -> None:
        """`reserved` says what else will be written there, by file name."""
        self._folder = folder
        keys = [_key(one) for one in inputs]
        # Not `commonpath`, which raises for paths on two of Windows's drives.
        levels = zip(*{key.parent.parts for key in keys if isinstance(key, Path)}, strict=False)
        shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
        self._files = {key: folder / rename(_relative(key, shared)) for key in keys}
        # Folded, because the folder may be on a system that ignores case.
        owners: dict[str, object] = {
            names.folded(str(folder / name)): use for name, use in (reserved or {}).items()
        }
        for key, target in self._files.items():
            if (other := owners.setdefault(names.folded(str(target)), key)) != key:
                raise GridsightError(f"{target}: would be the file of both {other} and {key}: rename one")

    def __getitem__(self, origin: Origin) -> Path:
        if (target := self._files.get(_key(origin))) is None:
            raise GridsightError(
                f"{origin}: is not among the inputs that {self._folder} was opened for; "
                "give the writer the same inputs as the model"
            )
        return target


def _key(origin: Origin) -> Origin:
    return Path(os.path.normpath(origin.absolute())) if isinstance(origin, Path) else origin


def _relative(key: Origin, shared: int) -> Path:
    if isinstance(key, Video):
        return Path(f"{plain_name(str(key))}.mp4")
    return Path(*key.parts[shared:]) if shared else Path(plain_name(key.anchor), *key.parts[1:])


def plain_name(text: str) -> str:
    """`text` as the name of one visible file or folder, on any system."""
    kept = "".join(char if char.isprintable() and char not in '<>:"/\\|?*' else "_" for char in text)
    return kept.strip(". ")[:60] or "_"


def require_new(folder: Path, shard: slice, files: Iterable[Path]) -> None:
    """People go on to correct labels and sort crops, so those are never written among or over others.

    The shards of one job share a folder, so for a shard it is enough that its own `files` are new.
    """
    if folder.is_file() or (shard == WHOLE and any(Listing()[folder])):
        raise GridsightError(f"{folder}: is not a new or empty folder; choose another, or empty it")
    require_writable(folder / "any")
    if existing := next(filter(Path.exists, files), None):
        raise GridsightError(f"{existing}: exists, and is not replaced; choose another folder, or empty it")


@contextmanager
def text_file(kind: Output, path: Path, encoding: str = "utf-8") -> Iterator[TextIO]:
    with (
        kind.writing(path) as scratch,
        scratch.open("w", encoding=encoding, errors="backslashreplace", newline="") as file,
    ):
        yield file


def boxes_only(target: Path, write: Callable[[Detections], None], *, frames: bool = False) -> Write:
    """A `Write` for a format of boxes. An image that failed gets no entry, rather than an empty one."""

    def checked(result: Result) -> None:
        if isinstance(result, Classification):
            raise GridsightError(f"{target}: this format holds boxes, and a classifier gives none")
        if isinstance(result, Detections) and (frames or result.frame is None):
            write(result)

    return checked
