"""An export as it was when a model was loaded. Engines read it again later, when its file may be gone."""

import mmap
import os
import weakref
from contextlib import suppress
from pathlib import Path

from gridsight.core.errors import GridsightError


class ExportFile:
    """Holds the file open, which keeps its content through a deletion or a replacement at no cost."""

    def __init__(self, export: Path | bytes) -> None:
        self.name = "the model" if isinstance(export, bytes) else str(export)
        self._content = export if isinstance(export, bytes) else None
        if isinstance(export, Path):
            self._file = export.open("rb")
            weakref.finalize(self, self._file.close)
            self._loaded = self._state()

    def read(self) -> bytes:
        if self._content is not None:
            return self._content
        if self._state() != self._loaded:
            raise GridsightError(f"{self.name}: was overwritten after it was loaded; load it again")
        # Forked children share the file's position, which a mapping does not use.
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            return bytes(mapped)

    def for_another_process(self) -> Path | bytes:
        with suppress(OSError):
            if self._content is None and self._state(Path(self.name).stat()) == self._loaded:
                return Path(self.name)
        return self.read()

    def _state(self, status: os.stat_result | None = None) -> tuple[int, int, int]:
        status = status or os.fstat(self._file.fileno())
        return status.st_ino, status.st_size, status.st_mtime_ns
