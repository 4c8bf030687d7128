"""Where a run starts: which architecture, and from which weights."""

import logging
from dataclasses import dataclass
from pathlib import Path

from gridsight.artifacts.bare_weights import DETR, is_bare_checkpoint, load_checkpoint, load_detr_backbone
from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware
from gridsight.artifacts.locate import locate
from gridsight.artifacts.weights import load_graph
from gridsight.core.card import Card, TaskName, task_of
from gridsight.core.detector import DETECTOR_PREFIX
from gridsight.core.errors import GridsightError
from gridsight.core.images import read_header
from gridsight.core.model_names import PUBLISHED, in_catalog, require_in_catalog
from gridsight.data import TrainingData
from gridsight.training.starting.transfer import can_seed

log = logging.getLogger("gridsight")

DEFAULT_MODELS: dict[TaskName, str] = {"classification": "densenet121", "detection": "rfcn_resnet18"}
_MINUTES_FOR_RESNET50 = 8
_FOR_TINY_IMAGES, _TINY_SIDE, _IMAGES_MEASURED = "resnet_14_2", 40, 50


@dataclass(frozen=True)
class Start:
    architecture: str
    weights: Graph | None
    """None to start from scratch."""
    weights_name: str | None

    @property
    def card(self) -> Card | None:
        return self.weights.card if self.weights else None


def default_weights(task: TaskName, hardware: Hardware, minutes: float | None) -> str | None:
    """For a user who names no model: a stronger detector backbone, where there is time to train it."""
    if task != "detection":
        return None
    if hardware.device.type == "cuda":
        return DETR
    # float32 steps take about twice as long.
    return DETR if (minutes or 0) >= _MINUTES_FOR_RESNET50 * (1 if hardware.bf16 else 2) else None


def model_for_scratch(data: TrainingData) -> str | None:
    """For a user who names no model and wants no weights: enlarging tiny images would only waste time."""
    if data.dataset.task != "classification":
        return None
    paths = (
        data.train.paths[at] for at in range(0, len(data.train), 1 + len(data.train) // _IMAGES_MEASURED)
    )
    return _FOR_TINY_IMAGES if max(min(read_header(path).size) for path in paths) <= _TINY_SIDE else None


def choose_start(task: TaskName, model: str | None, weights: str | None) -> Start:
    """`model` is a catalog name with an optional `.tag`. `weights` is a model, a checkpoint or `none`."""
    architecture, dot, tag = (model or DEFAULT_MODELS[task]).partition(".")
    require_in_catalog(architecture)
    backbone = architecture.removeprefix(DETECTOR_PREFIX)
    prefix = DETECTOR_PREFIX if task == "detection" else ""
    if prefix and not in_catalog(prefix + backbone):
        raise GridsightError(f"{architecture}: is for 32-pixel images, and cannot carry a detector")
    if task_of(architecture) != task:
        raise GridsightError(
            f"{architecture}: the data is labelled for {task}, which needs {prefix}{backbone}"
        )
    if weights == "none":
        return Start(architecture, None, None)
    if weights is None and backbone not in PUBLISHED:
        log.info("%s has no published weights, so it is trained from scratch", backbone)
        return Start(architecture, None, None)
    if weights == DETR:
        graph, name = load_detr_backbone(), DETR
    elif weights is not None and is_bare_checkpoint(Path(weights)):
        graph, name = load_checkpoint(Path(weights)), Path(weights).name
    else:
        stored = locate(weights or backbone + dot + tag)
        graph, name = load_graph(stored), stored.name
    theirs = graph.card.architecture.removeprefix(DETECTOR_PREFIX)
    if model is not None and can_seed(theirs, architecture):
        return Start(architecture, graph, name)
    if model is not None and theirs != backbone:
        raise GridsightError(f"{name}: holds a {theirs}, not the {backbone} that was asked for")
    require_in_catalog(prefix + theirs)
    return Start(prefix + theirs, graph, name)
