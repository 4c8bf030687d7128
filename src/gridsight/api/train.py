"""`train`: from labelled images to a measured model that is ready to run."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace
from PIL import Image

from gridsight.core.choices import Precision, Preference
from gridsight.core.errors import GridsightError
from gridsight.core.threads import ProcessLock
from gridsight.data.index import Location, Locations, locations
from gridsight.downloads import locate_dataset
from gridsight.inference.evaluation import EvaluationOutputs
from gridsight.report.analysis import analyse
from gridsight.report.history import TrainingHistory
from gridsight.report.label_errors import probe_labels, probed_label_errors
from gridsight.report.page import write_page
from gridsight.report.pictures import Mark, Picture, whole
from gridsight.report.tables import write_tables
from gridsight.training.arguments import Overrides, TrainArguments
from gridsight.training.budget import Deadline
from gridsight.training.callbacks import Callback, ProgressBar, TensorBoard
from gridsight.training.run_folder import REPORT_FILE, Run

if TYPE_CHECKING:
    from gridsight.training.distributed import ProcessGroup
    from gridsight.training.trainer import Trainer

_EXAMPLES = 12
_MOST_DEVICES = 64
_ONE_RUN_AT_A_TIME = ProcessLock()
"""Threads share torch's random generators, so two runs at once would both differ from their seeds."""


def train(
    data: Locations,
    *,
    classes: Sequence[str] | None = None,
    background: Location | None = None,
    model: str | None = None,
    weights: str | os.PathLike[str] | None = None,
    recipe: str | Path = "fast",
    settings: Mapping[str, object] | None = None,
    prefer: Preference = "accuracy",
    minutes: float | None = None,
    epochs: int | None = None,
    size: int | None = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    images: str | os.PathLike[str] | None = None,
    device: str = "auto",
    devices: int = 1,
    precision: Precision = "auto",
    tensorboard: bool = False,
    callbacks: Sequence[Callback] = (),
) -> Run:
    """Train a classifier or a detector, whichever `data` is labelled for, and keep the best one in `out`.

    `data` is one dataset or a list, of which `classes` keeps only those. `background` is a folder of images
    that hold none of the classes, from which a detector learns to raise fewer false alarms.

    `model` is a catalog name. `weights` is any model to start from, or `none`; by default, published
    weights that suit the task and the time. `settings` changes the recipe, as in
    `{"optimiser.rate": 1e-3}`. `minutes` bounds the whole call, downloads excepted. `resume` goes on with
    the same call's stopped run. `devices` is how many GPUs, or processes on the CPU, share each batch.
    `tensorboard` logs the curves into the run folder. `callbacks` follow each step and validation.
    Ctrl-C and SIGTERM save the run, and raise `Interrupted`. Calls from several threads take turns.
    """
    shorthands = {key: value for key, value in (("epochs", epochs), ("size", size)) if value is not None}
    for key, value in shorthands.items():
        if settings and settings.get(key, value) != value:
            raise GridsightError(f"{key}: is given as both {value} and {settings[key]}; leave one out")
    arguments = TrainArguments(
        data=(),
        classes=(classes,) if isinstance(classes, str) else tuple(classes or ()) or None,
        background=None if background is None else os.fspath(background),
        images=None if images is None else os.fspath(images),
        model=model,
        # A path must not be mistaken for a catalog name or a hub id.
        weights=weights if weights is None or isinstance(weights, str) else str(Path(weights).absolute()),
        overrides=Overrides.read(str(recipe), {**(settings or {}), **shorthands}),
        prefer=prefer,
        minutes=minutes,
        seed=seed,
        out=None if out is None else os.fspath(out),
        resume=resume,
        device=device,
        precision=precision,
    )
    built_in = [_LabelProbe(), ProgressBar(), *([TensorBoard()] if tensorboard else [])]
    arguments = replace(arguments, data=tuple(str(locate_dataset(one)) for one in locations(data)))
    with _ONE_RUN_AT_A_TIME:
        deadline = Deadline(minutes)

        from gridsight.training import train as training  # Importing torch counts against the time.

        with _process_group(arguments, devices) as group:
            return training.train(arguments, group, deadline, [*built_in, *callbacks], _write_report)


def torchrun_rank() -> int | None:
    """This process's rank, if torchrun or its like started several."""
    several = os.environ.get("WORLD_SIZE", "1") != "1" and {"RANK", "MASTER_ADDR"} <= os.environ.keys()
    return int(os.environ["RANK"]) if several else None


def _process_group(arguments: TrainArguments, devices: int) -> AbstractContextManager["ProcessGroup"]:
    from gridsight.artifacts.hardware import Hardware
    from gridsight.training import distributed

    if not 1 <= devices <= _MOST_DEVICES:
        raise GridsightError(f"devices {devices}: must be from 1 to {_MOST_DEVICES}")
    if torchrun_rank() is not None:
        if devices > 1:
            raise GridsightError("torchrun starts the processes itself, so leave out --devices")
        return distributed.join_torchrun()
    if devices == 1:
        return nullcontext(distributed.ProcessGroup())
    Hardware.choose(arguments.device, rank=devices - 1)  # Refuses now if there are not so many GPUs.
    return distributed.launch(devices, "gridsight.training.train", msgspec.json.encode(arguments))


class _LabelProbe(Callback):
    """Judges the training labels for the report, by the embeddings of the pretrained network."""

    def on_train_start(self, trainer: "Trainer") -> None:
        task = trainer.task
        if task.embeddings is not None:
            trainer.state.label_doubts = probe_labels(task.card, task.split, *task.embeddings)


def _write_report(folder: Path, trainer: "Trainer", outputs: EvaluationOutputs) -> None:
    examples = list(itertools.islice(_training_examples(trainer), _EXAMPLES))
    history = TrainingHistory(trainer.recipe, trainer.state.history, trainer.state.losses, examples)
    analysis = analyse(outputs, probed_label_errors(trainer.task.split, trainer.state.label_doubts))
    write_tables(folder, outputs, analysis, history)
    write_page(folder / REPORT_FILE, outputs, analysis, history)


def _training_examples(trainer: "Trainer") -> Iterator[tuple[Picture, str]]:
    names = trainer.task.card.names
    for pixels, labels, boxes in trainer.task.examples(trainer.recipe.batch_size):
        words = [names[label] for label in labels]
        marks = [Mark(box, True, word) for box, word in zip(boxes, words, strict=False)]
        yield whole(Image.fromarray(pixels), marks), ", ".join(dict.fromkeys(words)) or "nothing"
