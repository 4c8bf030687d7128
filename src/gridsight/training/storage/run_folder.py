"""The folder that a run writes to, and what `train` returns about it."""

import contextlib
import html
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gridsight.artifacts.model_file import MODEL_FILE, StoredModel, safetensors_metadata
from gridsight.core.card import decode_versioned
from gridsight.core.errors import GridsightError
from gridsight.core.files import create_folder, numbered_folders, remove_scratch, replacing
from gridsight.inference.evaluation import Evaluation
from gridsight.training.storage.records import Finished, RunState

RECORD_FILE = "run.json"
REPORT_FILE = "report.html"
CHECKPOINT_FILE = "checkpoint.safetensors"
CHECKPOINT_KEY = "gridsight.checkpoint"
BOARD_FOLDER = "tensorboard"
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


def default_folders(data: Path) -> Iterator[Path]:
    """`runs/NAME`, `runs/NAME-2` and so on: here or, if this folder is in the dataset, beside that."""
    dataset = data.resolve() if data.is_dir() else data.resolve().parent
    return numbered_folders(dataset.name, dataset.parent if Path.cwd().is_relative_to(dataset) else Path())


def last_used(folders: Iterator[Path]) -> Path | None:
    """Of `folders`, the one that was written to last."""
    first = next(folders)
    numbered = first.parent.iterdir() if first.parent.is_dir() else ()
    ours = [path for path in numbered if path == first or path.name.removeprefix(f"{first.name}-").isdigit()]
    return max(
        (path for path in ours if path.name.startswith(first.name)), key=os.path.getmtime, default=None
    )


@contextlib.contextmanager
def occupying(folder: Path) -> Iterator[None]:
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
            remove_if_empty(*made)


def remove_if_empty(*folders: Path) -> None:
    """A run that wrote nothing leaves nothing."""
    with contextlib.suppress(OSError):
        for folder in folders:
            folder.rmdir()


def run_of(stored: StoredModel) -> Finished | None:
    """The record of the run that made a model, if the model still lies in its folder."""
    run = _finished_run(stored.path.parent) if stored.path.name == MODEL_FILE else None
    return run if run and run.validation.metrics == stored.card.provenance.validation else None


def _finished_run(folder: Path) -> Finished | None:
    record = folder / RECORD_FILE
    return (
        decode_versioned(record.read_bytes(), Finished, record, "record of the run")
        if record.is_file()
        else None
    )


def earlier_run(folder: Path, *, resume: bool) -> RunState | Finished | None:
    """What there is to resume in `folder`. Anything else that a run would overwrite is refused."""
    if resume and (record := _finished_run(folder)):
        return record
    if resume and (checkpoint := folder / CHECKPOINT_FILE).is_file():
        header = safetensors_metadata(checkpoint).get(CHECKPOINT_KEY, "")
        return decode_versioned(header, RunState, checkpoint, "record of the run")
    for name, content in _CONTENTS.items():
        if any(folder.glob(name)):
            first = "add --resume to go on with it, or " if (folder / CHECKPOINT_FILE).exists() else ""
            raise GridsightError(f"{folder}: already holds {content}; {first}choose another --out")
    return None


def finish(folder: Path, record: Finished) -> None:
    with replacing(folder / RECORD_FILE, durable=True) as scratch:
        scratch.write_bytes(msgspec.json.format(msgspec.json.encode(record)))
    (folder / CHECKPOINT_FILE).unlink(missing_ok=True)
