"""Writing a file so that a reader sees the old one or the new one, never half of either."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gridsight.core.errors import GridsightError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place if the block succeeds."""
    scratch = path.with_name(f".{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except BrokenPipeError:  # The reader of stdout left; that is no fault of this file.
        raise
    except OSError as error:
        raise GridsightError(f"{path}: cannot be written ({error.strerror or error})") from error
