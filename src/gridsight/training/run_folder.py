"""The folder that a run writes to, its record there, and what `train` returns about it."""

import contextlib
import html
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from gridsight.artifacts.model_file import MODEL_FILE, StoredModel
from gridsight.core.card import FORMAT_VERSION, decode_versioned
from gridsight.core.errors import GridsightError
from gridsight.core.files import create_folder, first_new, numbered_folders, remove_scratch, replacing
from gridsight.inference.evaluation import Evaluation

RECORD_FILE = "run.json"
REPORT_FILE = "report.html"
CHECKPOINT_FILE = "checkpoint.safetensors"
TENSORBOARD_FOLDER = "tensorboard"
_LOCK_FILE = ".lock"
_CONTENTS = {
    MODEL_FILE: "a model",
    CHECKPOINT_FILE: "a stopped run",
    RECORD_FILE: f"a {RECORD_FILE}",
    **dict.fromkeys((REPORT_FILE, "report.json", "report-*.csv"), "a report"),
}


@dataclass(frozen=True)
class Run:
    folder: Path
    validation: Evaluation
    """The scores of the model that was kept."""
    images_per_second: float | None = field(default=None, compare=False)
    """From files to predictions on this machine. None if the run was too short to measure it, or was over."""

    @property
    def model_path(self) -> Path:
        return self.folder / MODEL_FILE

    @property
    def metrics(self) -> dict[str, float]:
        return self.validation.metrics

    @property
    def report_path(self) -> Path:
        return self.folder / REPORT_FILE

    def _repr_html_(self) -> str:
        return f"{self.validation._repr_html_()}<p>Saved in {html.escape(str(self.folder))}</p>"


class Record(msgspec.Struct, kw_only=True):
    """What is stored of a run, whether it has finished or not."""

    format: int = FORMAT_VERSION
    identity: dict[str, Any]
    """The data's fingerprint, and all that the user asked for that decides the result."""
    sample_share: float
    """Of the dataset's images, those that a time budget could afford."""
    recipe: Any
    """In full. A run resumes with this, whatever has since become of the built-in recipes."""


class RunRecord(Record, kw_only=True):
    """`run.json`, which a finished run has."""

    history: list[dict[str, int | float]]
    losses: list[tuple[int, float]]
    validation: Evaluation
    diverged: bool
    """Whether the run was cut short by values that were not finite."""


@contextlib.contextmanager
def taking(out: str | None, data: str, *, resume: bool) -> Iterator[Path]:
    """Lock `out` or, by default, a folder named after `data`: a new one, or the latest to `resume`."""
    folder = None if out is None else Path(out)
    if folder is None and resume:
        folder = _last_used(default_folders(Path(data)))
    with contextlib.ExitStack() as stack:
        if folder is None:
            folder = first_new(default_folders(Path(data)))
            stack.callback(_remove_if_empty, folder)
        stack.enter_context(_locking(folder))
        yield folder


def default_folders(data: Path) -> Iterator[Path]:
    """`runs/NAME`, `runs/NAME-2` and so on, in the working directory. A label file has its folder's name."""
    data = data.resolve()
    name = data.name if data.is_dir() else data.stem if data.suffix.lower() == ".zip" else data.parent.name
    # Bytes that are not UTF-8 arrive as surrogates, and safetensors cannot open a path that has one.
    return numbered_folders(re.sub("[\ud800-\udfff]", "_", name) or "run", Path())


def require_no_run(folder: Path) -> None:
    for name, content in _CONTENTS.items():
        if any(folder.glob(name)):
            first = "add --resume to go on with it, or " if (folder / CHECKPOINT_FILE).exists() else ""
            raise GridsightError(f"{folder}: already holds {content}; {first}choose another --out")


def finish(folder: Path, record: RunRecord) -> None:
    with replacing(folder / RECORD_FILE, durable=True) as scratch:
        scratch.write_bytes(msgspec.json.format(msgspec.json.encode(record)))
    (folder / CHECKPOINT_FILE).unlink(missing_ok=True)


def finished_run(folder: Path) -> RunRecord | None:
    if not (record := folder / RECORD_FILE).is_file():
        return None
    return decode_versioned(record.read_bytes(), RunRecord, record, "record of the run")


def run_of(stored: StoredModel) -> RunRecord | None:
    """The record of the run that made a model, if the model still lies in its folder."""
    run = finished_run(stored.path.parent) if stored.path.name == MODEL_FILE else None
    return run if run and run.validation.metrics == stored.card.provenance.validation else None


def _last_used(folders: Iterator[Path]) -> Path | None:
    """Of `folders`, the one that was written to last."""
    first = next(folders)
    numbered = first.parent.iterdir() if first.parent.is_dir() else ()
    ours = [path for path in numbered if path == first or path.name.removeprefix(f"{first.name}-").isdigit()]
    return max(
        (path for path in ours if path.name.startswith(first.name)), key=os.path.getmtime, default=None
    )


@contextlib.contextmanager
def _locking(folder: Path) -> Iterator[None]:
    """Keep other processes out. The system drops the lock when this one ends, however it ends."""
    from filelock import FileLock, Timeout

    made = [path for path in (folder, *folder.parents) if not path.exists()]
    create_folder(folder)
    try:
        lock = FileLock(folder / _LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise GridsightError(f"{folder}: another process is training there; choose another --out") from None
    with lock:
        remove_scratch(folder)
        try:
            yield
        finally:
            # While there is a run to resume, two takers must never lock two different files.
            if not (folder / CHECKPOINT_FILE).exists():
                with contextlib.suppress(OSError):
                    (folder / _LOCK_FILE).unlink()
            _remove_if_empty(*made)


def _remove_if_empty(*folders: Path) -> None:
    """A run that wrote nothing leaves nothing."""
    with contextlib.suppress(OSError):
        for folder in folders:
            folder.rmdir()
