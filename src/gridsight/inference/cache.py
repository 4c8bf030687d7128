"""The per-user folder of exports and compiled models, filed under the content that they were made from."""

import hashlib
import os
import time
from pathlib import Path

from gridsight.core.files import replacing

_SETTLED_NANOSECONDS = 2_000_000_000
"""The coarsest file clock's tick. A file changed within it could change again and keep its timestamps."""


def cache_folder() -> Path:
    if chosen := os.environ.get("GRIDSIGHT_CACHE"):
        return Path(chosen)
    from platformdirs import user_cache_path

    return user_cache_path("gridsight")


def entry_for(file: Path, *other_inputs: bytes) -> Path:
    """The folder for everything derived from the content of `file` and from `other_inputs`."""
    return cache_folder() / "engines" / digest(_content_digest(file).encode(), *other_inputs)


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:32]


def _content_digest(file: Path) -> str:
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
        with replacing(note) as scratch:
            scratch.write_text(content)
    return content
