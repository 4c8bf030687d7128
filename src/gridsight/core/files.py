"""Where files are kept, and how they are written: whole or not at all, and never over the user's work.

`Output` is for every path that a user names. `replacing` alone is for gridsight's own folders.
"""

import hashlib
import itertools
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Output:
    """A kind of file that gridsight writes for a user.

    An existing file is replaced only if it is empty, or is of this kind and as gridsight left it. The cache
    records each output's SHA-256 for that. Where it has no record, `recognises` decides alone.
    """

    what: str
    """For messages, such as "a table of predictions"."""
    recognises: Callable[[Path], bool]
    """Whether an existing file is of this kind, and holds nothing that the new one should not replace."""

    def check(self, path: Path) -> None:
        """Raise now, before the work, if `writing` would refuse."""
        require_writable(path)
        self._require_replaceable(path)

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Yield a scratch path, which takes the place of `path` if the block succeeds. Links are followed."""
        self._require_replaceable(path)
        target = Path(os.path.realpath(path)) if path.is_symlink() else path
        with replacing(target) as scratch:
            yield scratch
            if reason := self._objection(path):  # The user saved it while the block ran.
                names = (target.with_stem(f"{target.stem}-{number}") for number in itertools.count(2))
                kept = scratch.rename(next(name for name in names if not os.path.lexists(name)))
                raise GridsightError(f"{path}: {reason}, so the new one is in {kept}")
            content = sha256(scratch)
        with suppress(GridsightError), replacing(_record_of(path)) as record:
            record.write_text(content)

    def _require_replaceable(self, path: Path) -> None:
        with _naming_failures(path):
            if reason := self._objection(path):
                raise GridsightError(
                    f"{path}: {reason}, so it is not replaced; move it, or choose another name"
                )

    def _objection(self, path: Path) -> str | None:
        if not path.exists() or (path.is_file() and not path.stat().st_size):
            return None
        if not (path.is_file() and self.recognises(path)):
            return f"exists and is not {self.what}"
        if not os.access(path, os.W_OK):
            return "is read-only"
        try:
            recorded = _record_of(path).read_bytes()
        except OSError:
            return None
        return None if recorded == sha256(path).encode() else "has been changed since gridsight wrote it"


def _record_of(output: Path) -> Path:
    return cache_folder() / "outputs" / hashlib.sha256(os.fsencode(os.path.realpath(output))).hexdigest()[:32]


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place and its permissions if the block succeeds.

    `durable` waits for the disk first, so that a power cut too leaves one whole file or the other.
    """
    scratch = _scratch_in(path.parent, path.suffix)
    with _naming_failures(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            if path.exists():  # What replaces a private file is private while it is written, too.
                scratch.touch(0o600)
            yield scratch
            if durable:
                with scratch.open("r+b") as written:
                    os.fsync(written.fileno())
            _copy_permissions(path, scratch)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def _copy_permissions(source: Path, target: Path) -> None:
    """As far as there is a source, and the system allows: FAT has no modes, and Windows no groups."""
    with suppress(OSError, AttributeError):
        os.chown(target, -1, source.stat().st_gid)
    with suppress(OSError):
        shutil.copymode(source, target)


def _scratch_in(folder: Path, suffix: str = "") -> Path:
    return folder / f"{_SCRATCH_PREFIX}{uuid.uuid4().hex[:12]}{suffix}"


def _probe(folder: Path) -> None:
    """Not with `tempfile`, which on Windows takes "access denied" for a name in use and retries for hours."""
    (scratch := _scratch_in(folder)).touch(exist_ok=False)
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
        _probe(nearest)


def create_folder(folder: Path) -> None:
    with _naming_failures(folder):
        folder.mkdir(parents=True, exist_ok=True)
        _probe(folder)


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
