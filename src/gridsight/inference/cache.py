"""The per-user folder of exports and compiled models, filed under the content that they were made from.

Each file's name ends in its own SHA-256, so a damaged one is found before any runtime reads it.
"""

import hashlib
import os
import shutil
import time
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from gridsight.core.errors import GridsightError
from gridsight.core.files import cache_folder, replacing, sha256

_MOST_BYTES = 4 << 30
_MOST_NOTES = {"digests": 1000, "outputs": 20_000}
_SETTLED_NANOSECONDS = 2_000_000_000
"""The coarsest file clock's tick. A file changed within it could change again and keep its timestamps."""


def entry_for(file: Path, *other_inputs: bytes) -> Path:
    """The folder for everything derived from the content of `file` and from `other_inputs`."""
    return entry_named(content_digest(file).encode(), *other_inputs)


def entry_named(*inputs: bytes) -> Path:
    entry = cache_folder() / "engines" / digest(*inputs)
    with optional():
        os.utime(entry)  # Marks it as just used.
    return entry


def find(slot: Path) -> Path | None:
    """The file that `store` put in `slot`, a plain name in an entry, if it is still whole."""
    with optional():
        for file in slot.parent.glob(f"{slot.stem}.*{slot.suffix}"):
            if file.suffixes[0] == f".{content_digest(file)}":
                return file
            file.unlink()
    return None


def store(slot: Path, write: Callable[[Path], object]) -> Path:
    """Have `write` make the file for `slot`. Raises GridsightError if the cache is full or read-only."""
    make_room()
    made = slot.with_stem(uuid.uuid4().hex)
    try:
        made.parent.mkdir(parents=True, exist_ok=True)
        write(made)
        return made.replace(slot.with_stem(f"{slot.stem}.{sha256(made)}"))
    except OSError as error:
        raise GridsightError(f"{cache_folder()}: cannot be written ({error.strerror})") from error
    finally:
        with optional():
            made.unlink()


def optional() -> AbstractContextManager[None]:
    """For work that only saves time later: if it fails, the rest goes on without it."""
    return suppress(GridsightError, OSError)


def make_room() -> None:
    """Remove the entries that were used longest ago, until the rest are about the cache's limit."""
    with optional():
        total = 0
        for entry in _newest_first("engines"):
            if total > _MOST_BYTES:
                shutil.rmtree(entry, ignore_errors=True)
            else:
                total += sum(file.stat().st_size for file in entry.iterdir())
    for kind, most in _MOST_NOTES.items():
        with optional():
            for note in _newest_first(kind)[most:]:
                note.unlink()


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:32]


def content_digest(file: Path) -> str:
    """Hashing VGG's weights takes as long as a prediction, so the result is kept until the file changes."""
    status = file.stat()
    identity = (file.resolve(), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    note = cache_folder() / "digests" / digest(repr(identity).encode())
    with suppress(OSError, ValueError):
        if len(noted := bytes.fromhex(note.read_text())) == hashlib.sha256().digest_size:
            return noted.hex()
    settled = time.time_ns() - max(status.st_mtime_ns, status.st_ctime_ns) > _SETTLED_NANOSECONDS
    content = sha256(file)
    if settled:
        with optional(), replacing(note) as scratch:
            scratch.write_text(content)
    return content


def _newest_first(kind: str) -> list[Path]:
    return sorted((cache_folder() / kind).iterdir(), key=os.path.getmtime, reverse=True)
