"""The folder that a run writes to, and what `train` returns about it."""

import contextlib
import itertools
import tempfile
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gridsight.artifacts.model_file import MODEL_FILE
from gridsight.core.errors import GridsightError
from gridsight.core.files import replacing
from gridsight.inference.evaluation import Evaluation

RECORD_FILE = "run.json"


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


def refuse_to_overwrite(folder: Path) -> None:
    if (folder / MODEL_FILE).exists():
        raise GridsightError(f"{folder}: already holds a model; choose another --out, or remove it first")


def new_folder_for(data: Path) -> Path:
    """A new `runs/NAME` in the working folder or, where that is within the dataset, beside the dataset."""
    dataset = data.resolve() if data.is_dir() else data.resolve().parent
    return new_folder(dataset.name, dataset.parent if Path.cwd().is_relative_to(dataset) else Path())


def new_folder(name: str, parent: Path) -> Path:
    """Make the first of `runs/name`, `runs/name-2` and so on that no other run has taken."""
    create_folder(parent / "runs")
    for number in itertools.count(1):
        folder = parent / "runs" / (name if number == 1 else f"{name}-{number}")
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def create_folder(folder: Path) -> None:
    """Find out now, not after training, that the folder cannot be written."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise GridsightError(f"{folder}: cannot be written ({error.strerror})") from error


def write_record(folder: Path, **sections: object) -> None:
    with replacing(folder / RECORD_FILE) as scratch:
        scratch.write_bytes(msgspec.json.format(msgspec.json.encode({"format": 1, **sections})))
