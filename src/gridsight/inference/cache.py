"""The per-user folder of exports and compiled models, filed under the content that they were made from."""

import hashlib
import os
import shutil
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from gridsight.core.errors import GridsightError
from gridsight.core.files import cache_folder, replacing

_MOST_BYTES = 4 << 30
_SETTLED_NANOSECONDS = 2_000_000_000
"""The coarsest file clock's tick. A file changed within it could change again and keep its timestamps."""


def entry_for(file: Path, *other_inputs: bytes) -> Path:
    """The folder for everything derived from the content of `file` and from `other_inputs`."""
    entry = cache_folder() / "engines" / digest(content_digest(file).encode(), *other_inputs)
    with optional():
        os.utime(entry)  # Marks it as just used.
    return entry


def optional() -> AbstractContextManager[None]:
    """For a write that only saves time later: on a read-only home, the work goes on without it."""
    return suppress(GridsightError, OSError)


def make_room() -> None:
    """Remove the entries that were used longest ago, until the rest are about the cache's limit."""
    with optional():
        total = 0
        for entry in sorted((cache_folder() / "engines").iterdir(), key=os.path.getmtime, reverse=True):
            if total > _MOST_BYTES:
                shutil.rmtree(entry, ignore_errors=True)
            else:
                total += sum(file.stat().st_size for file in entry.iterdir())


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:32]


def content_digest(file: Path) -> str:
    """Hashing VGG's weights takes as long as a prediction, so the result is kept until the file changes."""
    status = file.stat()
    identity = (file.resolve(), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    note = cache_folder() / "digests" / digest(repr(identity).encode())
    if note.is_file():
        return note.read_text()
    settled = time.time_ns() - max(status.st_mtime_ns, status.st_ctime_ns) > _SETTLED_NANOSECONDS
    with file.open("rb") as stream:
        content = hashlib.file_digest(stream, "sha256").hexdigest()
    if settled:
        with optional(), replacing(note) as scratch:
            scratch.write_text(content)
    return content
