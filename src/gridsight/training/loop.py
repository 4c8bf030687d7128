"""The one training loop."""

import itertools
import time
from collections.abc import Callable
from contextlib import closing

import torch

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware
from gridsight.core.errors import NotFinite
from gridsight.core.progress import Progress
from gridsight.core.threads import map_ahead
from gridsight.training.optimising import Updater
from gridsight.training.pace import Pace
from gridsight.training.task import Task

_SECONDS_BETWEEN_READINGS = 0.5
"""Reading the loss makes the host wait for a GPU, so it is not done at every step."""


def fit(
    graph: Graph,
    task: Task,
    updater: Updater,
    pace: Pace,
    hardware: Hardware,
    validate: Callable[[int], str],
    progress: Progress,
) -> None:
    """Train until `pace` says done. `validate` is given the step count and returns a note on the score."""
    validations, done, score = 0, pace.done(0, 0), ""
    losses, images, since = [], 0, time.monotonic()
    updater.enter_training_mode()
    # A CPU's cores are all busy with the step, and more loaders would only interrupt it.
    loaders = 1 if hardware.device.type == "cpu" else None
    with closing(map_ahead(task.batch, itertools.count(), workers=loaders)) as batches:
        for steps, batch in enumerate(batches, start=1):
            pixels, *targets = (tensor.to(hardware.device, non_blocking=True) for tensor in batch)
            with hardware.autocast():
                named = task.losses(graph.network, graph.normalise(pixels), tuple(targets))
            loss = torch.stack(list(named.values())).sum()
            updater.descend(loss, done)
            losses.append(loss.detach())
            images += len(pixels)
            done = pace.done(steps, validations)

            if (seconds := time.monotonic() - since) >= _SECONDS_BETWEEN_READINGS:
                mean = torch.stack(losses).mean()
                if not mean.isfinite():
                    raise NotFinite(f"the loss stopped being finite by step {steps}")
                epoch = steps / task.steps_per_epoch
                progress(
                    done, f"epoch {epoch:.1f}  loss {mean:.3f}  {images / seconds:.0f} images/s  {score}"
                )
                losses, images, since = [], 0, time.monotonic()

            if done >= min(1, (validations + 1) / pace.validations):
                if not all(weights.isfinite().all() for weights in graph.state_dict().values()):
                    raise NotFinite(f"the weights stopped being finite by step {steps}")
                score = validate(steps)
                validations += 1
                if done >= 1 or (done := pace.done(steps, validations)) >= 1:
                    return
                updater.enter_training_mode()
                losses, images, since = [], 0, time.monotonic()
