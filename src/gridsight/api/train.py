"""`train`: from labelled images to a measured model that is ready to run."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gridsight.core.choices import Precision
from gridsight.core.errors import GridsightError
from gridsight.downloads import locate_dataset
from gridsight.training.conducting import conduct
from gridsight.training.recipes.choosing import read_wishes
from gridsight.training.request import Request
from gridsight.training.storage.run_folder import Run
from gridsight.training.team import Team

_MOST_DEVICES = 64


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
    resume: bool = False,
    images: str | os.PathLike[str] | None = None,
    device: str = "auto",
    devices: int = 1,
    precision: Precision = "auto",
    tensorboard: bool = False,
) -> Run:
    """Train a classifier or a detector, whichever `data` is labelled for, and keep the best one in `out`.

    `model` is a catalog name. `weights` is any model to start from, or `none`; by default, published
    weights that suit the task and the time. `settings` changes the recipe, as in
    `{"optimiser.rate": 1e-3}`. `minutes` bounds the whole call, downloads excepted. `resume` goes on with
    the same call's stopped run. `devices` is how many GPUs, or processes on the CPU, share each batch.
    `tensorboard` logs the curves into the run folder. Ctrl-C and SIGTERM save the run, and raise
    `Interrupted`.
    """
    shorthands = {key: value for key, value in (("epochs", epochs), ("size", size)) if value is not None}
    request = Request(
        data=os.fspath(data),
        images=None if images is None else os.fspath(images),
        model=model,
        # A path must not be mistaken for a catalog name or a hub id.
        weights=weights if weights is None or isinstance(weights, str) else str(Path(weights).absolute()),
        recipe=str(recipe),
        settings={**(settings or {}), **shorthands},
        minutes=minutes,
        seed=seed,
        out=None if out is None else os.fspath(out),
        resume=resume,
        device=device,
        precision=precision,
        tensorboard=tensorboard,
    )
    read_wishes(request.recipe, request.settings)  # A mistake is found before a benchmark is downloaded.
    request = replace(request, data=str(locate_dataset(data)))
    started = time.monotonic()
    with _team(request, devices) as team:
        return conduct(request, team, started)


def torchrun_rank() -> int | None:
    """This process's rank, if torchrun or its like started several."""
    several = os.environ.get("WORLD_SIZE", "1") != "1" and {"RANK", "MASTER_ADDR"} <= os.environ.keys()
    return int(os.environ["RANK"]) if several else None


@contextmanager
def _team(request: Request, devices: int) -> Iterator[Team]:
    if not 1 <= devices <= _MOST_DEVICES:
        raise GridsightError(f"devices {devices}: must be from 1 to {_MOST_DEVICES}")
    if torchrun_rank() is not None:
        if devices > 1:
            raise GridsightError("torchrun starts the processes itself, so leave out --devices")
        from gridsight.training.team.distributed import joining_torchrun

        with joining_torchrun() as team:
            yield team
    elif devices > 1:
        from gridsight.artifacts.hardware import Hardware
        from gridsight.training.team.local import leading

        Hardware.choose(request.device, rank=devices - 1)  # Refuses now if there are not so many GPUs.
        with leading(devices, "gridsight.training.follower", msgspec.json.encode(request)) as team:
            yield team
    else:
        yield Team()
