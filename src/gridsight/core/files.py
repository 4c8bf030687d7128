"""Where files are kept, and writing one so that a reader sees the old or the new, never half of either."""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gridsight.core.errors import GridsightError

_SCRATCH_PREFIX = ".unfinished-"


def cache_folder() -> Path:
    if chosen := os.environ.get("GRIDSIGHT_CACHE"):
        return Path(chosen)
    from platformdirs import user_cache_path

    return user_cache_path("gridsight")


@contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place if the block succeeds.

    `durable` waits for the disk first, so that a power cut too leaves one whole file or the other.
    """
    scratch = path.with_name(f"{_SCRATCH_PREFIX}{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            if durable:
                with scratch.open("r+b") as written:
                    os.fsync(written.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except BrokenPipeError:  # The reader of stdout left; that is no fault of this file.
        raise
    except OSError as error:
        raise GridsightError(f"{path}: cannot be written ({error.strerror or error})") from error


def require_writable(path: Path) -> None:
    """Find out now, not after the work, that a file cannot be written. Nothing is left behind."""
    if path.is_dir():
        raise GridsightError(f"{path}: cannot be written (it is a folder)")
    try:
        nearest = next(folder for folder in path.absolute().parents if folder.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise GridsightError(f"{path}: cannot be written ({error.strerror})") from error


def remove_scratch(folder: Path) -> None:
    """Delete what a killed writer left half done. Only for a folder that no other process is writing to."""
    for scratch in folder.glob(f"{_SCRATCH_PREFIX}*"):
        scratch.unlink()
