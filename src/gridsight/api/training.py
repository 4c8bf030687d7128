"""`train`: from labelled images to a measured model that is ready to run."""

import logging
import math
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from gridsight.artifacts.export_cache import cache_entry, export_path
from gridsight.artifacts.model_file import MODEL_FILE, read_model_file
from gridsight.artifacts.published import seconds_spent_downloading
from gridsight.core.errors import GridsightError
from gridsight.core.progress import progress_bar
from gridsight.data import training_data
from gridsight.training.choosing import choose_recipe
from gridsight.training.run_folder import (
    Run,
    create_folder,
    new_folder_for,
    refuse_to_overwrite,
    write_record,
)

if TYPE_CHECKING:
    from gridsight.artifacts.export import Trace

log = logging.getLogger("gridsight")

_START_AND_EXIT_SECONDS = 2.5
_CHECKING_SHARE = 0.25
_SHORTEST_SECONDS_WORTH_WARMING = 45


def train(
    data: str | os.PathLike[str],
    *,
    model: str | None = None,
    weights: str | os.PathLike[str] | None = None,
    recipe: str | Path = "fast",
    settings: Mapping[str, object] | None = None,
    minutes: float | None = None,
    epochs: int | None = None,
    size: int | None = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    images: str | os.PathLike[str] | None = None,
    device: str = "auto",
) -> Run:
    """Train a classifier or a detector, whichever `data` is labelled for, and keep the best one in `out`.

    `model` is a catalog name. `weights` is any model to start from, or `none`; by default, published
    weights that suit the task and the time. `settings` changes the recipe, as in
    `{"optimiser.rate": 1e-3}`. `minutes` bounds the whole call, downloads excepted.
    """
    started = time.monotonic() - seconds_spent_downloading()
    _check_numbers(minutes, epochs, seed)
    if out is not None:
        refuse_to_overwrite(Path(out))
    allowed = math.inf if minutes is None else 60 * minutes
    prepared = training_data(data, images, seed=seed, seconds=_CHECKING_SHARE * allowed)
    log.info("%s", prepared.summary)
    for warning in prepared.warnings:
        log.warning("%s", warning)

    # Only now, so that a mistake in the data is reported without the wait for torch.
    from gridsight.artifacts.export import Trace
    from gridsight.artifacts.hardware import Hardware
    from gridsight.training.session import Session
    from gridsight.training.start import choose_start, default_weights

    hardware = Hardware.choose(device)
    if model is None and weights is None:
        weights = default_weights(prepared.dataset.task, hardware, minutes)
    start = choose_start(prepared.dataset.task, model, weights)
    shorthands = {key: value for key, value in (("epochs", epochs), ("size", size)) if value is not None}
    chosen = choose_recipe(recipe, {**(settings or {}), **shorthands}, prepared, start.card)
    session = Session(prepared, start, chosen, hardware, seed)
    folder = new_folder_for(Path(data)) if out is None else Path(out)
    create_folder(folder)
    pixels, origin = session.task.card.resize.short_side, start.weights_name or "scratch"
    log.info(
        "Training %s from %s at a short side of %d pixels, on %s",
        start.architecture,
        origin,
        pixels,
        hardware,
    )

    deadline = started + seconds_spent_downloading() + allowed - _START_AND_EXIT_SECONDS
    trace = None
    if _is_worth_warming(hardware.device.type, allowed):
        trace = Trace(session.graph)
        deadline -= trace.estimated_seconds_to_finish
    with progress_bar("Training") as progress:
        validator = session.run(folder / MODEL_FILE, None if minutes is None else deadline, progress)
    assert validator.best is not None
    write_record(folder, recipe=chosen, minutes=minutes, history=validator.history, validation=validator.best)
    if trace:
        _warm_engine_cache(trace, folder / MODEL_FILE)
    return Run(folder, validator.best)


def _check_numbers(minutes: float | None, epochs: int | None, seed: int) -> None:
    if minutes is not None and epochs is not None:
        raise GridsightError("give minutes or epochs, not both")
    if minutes is not None and not 0 < minutes < math.inf:
        raise GridsightError(f"minutes {minutes}: must be above 0")
    if not 0 <= seed < 2**63:
        raise GridsightError(f"seed {seed}: must be from 0 to 2^63 - 1")


def _is_worth_warming(device: str, seconds: float) -> bool:
    """A GPU needs no export, and in a very short run making one would take too much of the time to learn."""
    return device == "cpu" and seconds >= _SHORTEST_SECONDS_WORTH_WARMING


def _warm_engine_cache(trace: "Trace", model_path: Path) -> None:
    from gridsight.artifacts.weights import load_graph
    from gridsight.inference.engines.openvino import OpenVinoEngine

    stored = read_model_file(model_path)
    try:
        trace.save(load_graph(stored), export_path(stored))
        OpenVinoEngine(export_path(stored), "auto", cache_entry(stored)).warm()
    except GridsightError as error:
        log.warning("The model is saved, but its conversion for the fast engine is not: %s", error)
