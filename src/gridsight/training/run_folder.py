"""The folder that a run writes to, and what `train` returns about it."""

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


def choose_folder(out: Path | None, data: Path) -> Path:
    """`out`, or an unused `runs/NAME` that is not inside the dataset. Another run is never overwritten."""
    if out is not None:
        if (out / MODEL_FILE).exists():
            raise GridsightError(f"{out}: already holds a model; choose another --out, or remove it first")
        return out
    dataset = data.resolve() if data.is_dir() else data.resolve().parent
    inside = data.is_dir() and Path.cwd().is_relative_to(dataset)
    return unused_folder(dataset.name, dataset.parent if inside else Path())


def unused_folder(name: str, parent: Path) -> Path:
    """The first of `runs/name`, `runs/name-2` and so on that does not exist in `parent`."""
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(folder for candidate in names if not (folder := parent / "runs" / candidate).exists())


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
