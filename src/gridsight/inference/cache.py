"""The per-user folder of exports and compiled models, filed under the content that they were made from.

Each file's name ends in its own SHA-256, so a damaged one is found before any runtime reads it.
"""

import atexit
import hashlib
import logging
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from gridsight.core.errors import GridsightError
from gridsight.core.files import cache_folder, create_folder, replacing, sha256

log = logging.getLogger("gridsight")

_MOST_BYTES = 4 << 30
_MOST_DIGESTS = 1000
_SETTLED_NANOSECONDS = 2_000_000_000
"""The coarsest file clock's tick. A file changed within it could change again and keep its timestamps."""


def entry_for(file: Path, *other_inputs: bytes) -> Path:
    """The folder for everything derived from the content of `file` and from `other_inputs`."""
    entry = cache_folder() / "engines" / digest(content_digest(file).encode(), *other_inputs)
    with optional():
        os.utime(entry)  # Marks it as just used.
    return entry


def find(slot: Path) -> Path | None:
    """The file that `store` put in `slot`, a plain name in an entry, if it is still whole."""
    for folder in (slot.parent, *(spare / slot.parent.name for spare in _spares)):
        with optional():
            for file in folder.glob(f"{slot.stem}.*{slot.suffix}"):
                if file.suffixes[0] == f".{content_digest(file)}":
                    return file
                file.unlink()
    return None


def store(slot: Path, write: Callable[[Path], object]) -> Path:
    """Have `write` make the file for `slot`. Where the cache is read-only, it lasts for this process."""
    make_room()
    folder = slot.parent
    try:
        create_folder(folder)
    except GridsightError:
        folder = _spare_folder() / folder.name
    made = folder / f"{uuid.uuid4().hex}{slot.suffix}"
    with replacing(made) as scratch:
        write(scratch)
    return made.replace(folder / f"{slot.stem}.{content_digest(made)}{slot.suffix}")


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
        for note in _newest_first("digests")[_MOST_DIGESTS:]:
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


_spares: list[Path] = []


def _spare_folder() -> Path:
    if not _spares:
        log.info(
            "%s cannot be written; set GRIDSIGHT_CACHE to a folder that can, to start faster", cache_folder()
        )
        _spares.append(Path(tempfile.mkdtemp(prefix="gridsight-")))
        atexit.register(shutil.rmtree, _spares[0], ignore_errors=True)
    return _spares[0]
