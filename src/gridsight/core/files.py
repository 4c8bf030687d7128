"""Where files are kept, and writing one so that a reader sees the old or the new, never half of either."""

import itertools
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gridsight.core.errors import GridsightError

_SCRATCH_PREFIX = ".unfinished-"


def cache_folder() -> Path:
    if chosen := os.environ.get("GRIDSIGHT_CACHE"):
        return Path(chosen)
    from platformdirs import user_cache_path

    return user_cache_path("gridsight")


def expanded(given: str | os.PathLike[str]) -> Path:
    """With `~` as the home folder. `Path.expanduser` would raise for a file called `~scan.jpg`."""
    return Path(os.path.expanduser(given))  # noqa: PTH111


@contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place if the block succeeds.

    `durable` waits for the disk first, so that a power cut too leaves one whole file or the other.
    """
    scratch = path.with_name(f"{_SCRATCH_PREFIX}{uuid.uuid4().hex[:12]}{path.suffix}")
    with _naming_failures(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            if durable:
                with scratch.open("r+b") as written:
                    os.fsync(written.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def output_path(out: str | os.PathLike[str], suffix: str, what: str) -> Path:
    """`out`, once it is known that `what`, such as "an export", can go there."""
    if (path := Path(out)).suffix.lower() != suffix:
        raise GridsightError(f"{path}: {what}'s name must end in {suffix}")
    require_writable(path)
    return path


def require_writable(path: Path) -> None:
    """Find out now, not after the work, that a file cannot be written. Nothing is left behind."""
    with _naming_failures(path):
        if path.is_dir():
            raise OSError("it is a folder")
        nearest = next(folder for folder in path.absolute().parents if folder.exists())
        tempfile.TemporaryFile(dir=nearest).close()


def create_folder(folder: Path) -> None:
    with _naming_failures(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()


def numbered_folders(name: str, parent: Path) -> Iterator[Path]:
    return (parent / "runs" / (name if number == 1 else f"{name}-{number}") for number in itertools.count(1))


def first_new(folders: Iterator[Path]) -> Path:
    """Make the first of `folders` that no other run has taken."""
    while True:
        create_folder((folder := next(folders)).parent)
        with suppress(FileExistsError):
            folder.mkdir()
            return folder


def remove_scratch(folder: Path) -> None:
    """Delete what a killed writer left half done. Only for a folder that no other process is writing to."""
    for scratch in folder.glob(f"{_SCRATCH_PREFIX}*"):
        scratch.unlink()


@contextmanager
def _naming_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # The reader of stdout left; that is no fault of this file.
        raise
    except OSError as error:
        raise GridsightError(f"{path}: cannot be written ({error.strerror or error})") from error
