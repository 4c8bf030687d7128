"""Leaving a trained model ready for the fast engine, so that its first prediction does not wait."""

import logging
from pathlib import Path

from gridsight.artifacts.export import Trace
from gridsight.artifacts.export_cache import export_slot, fast_engine
from gridsight.artifacts.model_file import read_model_file
from gridsight.artifacts.weights import load_graph
from gridsight.core.errors import GridsightError
from gridsight.inference.cache import store

log = logging.getLogger("gridsight")

_SHORTEST_SECONDS_WORTH_WARMING = 45


def is_worth_warming(device: str, seconds: float) -> bool:
    """A GPU needs no export, and in a very short run making one would take too much of the time to learn."""
    return device == "cpu" and seconds >= _SHORTEST_SECONDS_WORTH_WARMING


def warm_engine_cache(trace: Trace, model_path: Path) -> None:
    stored = read_model_file(model_path)
    try:
        store(export_slot(stored), lambda path: trace.save(load_graph(stored), path))
        fast_engine(stored).warm()
    except GridsightError as error:
        log.warning("The model is saved, but its conversion for the fast engine is not: %s", error)
