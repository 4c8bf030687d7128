"""From a request to a job: the run's folder, its data, and whether it goes on from a checkpoint."""

import logging
import math
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from gridsight.artifacts.published import seconds_spent_downloading
from gridsight.core.files import first_new
from gridsight.data import TrainingData, training_data
from gridsight.training.recipes.choosing import FREE_ON_RESUMING, Wishes, read_wishes
from gridsight.training.request import Job, Request
from gridsight.training.storage import run_folder
from gridsight.training.storage.records import Finished, RunState, refuse_changes
from gridsight.training.storage.run_folder import Run
from gridsight.training.team import Team

log = logging.getLogger("gridsight")

_CHECKING_SHARE = 0.25


class _Place(NamedTuple):
    folder: Path
    earlier: RunState | Finished | None


def conduct(request: Request, team: Team, started: float) -> Run:
    """Every rank calls this. The time budget counts from `started`, a `time.monotonic` reading."""
    started -= seconds_spent_downloading()
    wishes = read_wishes(request.recipe, request.settings)
    with ExitStack() as stack:
        place = team.from_leader(lambda: _occupy(request, stack))
        allowed = math.inf if request.minutes is None else 60 * request.minutes
        data = training_data(
            request.data,
            request.images,
            seed=request.seed,
            seconds=_CHECKING_SHARE * allowed,
            # The share depends on timing, and every rank and every resumption must have the same images.
            settle=lambda share: (
                place.earlier.sample_share if place.earlier else team.from_leader(lambda: share)
            ),
        )
        log.info("%s", data.summary)
        for warning in data.warnings:
            log.warning("%s", warning)
        folder, earlier = place
        identity = _identity(request, wishes, data)
        refuse_changes(team.from_leader(lambda: identity), identity, f"rank {team.rank}: differs from rank 0")
        if earlier:
            refuse_changes(earlier.identity, identity, f"{folder}: cannot be resumed with changes")
        if isinstance(earlier, Finished):
            log.info("The run in %s has finished already", folder)
            if earlier.diverged:
                log.warning("It stopped early, because its values stopped being finite")
            return Run(folder, earlier.validation)
        if earlier and earlier.standing.seconds_left is not None:
            allowed = earlier.standing.seconds_left

        # Only now, so that a mistake in the data is reported without the wait for torch.
        from gridsight.training.running import run

        return run(Job(request, wishes, data, identity, folder, earlier), team, started, allowed)


def _occupy(request: Request, stack: ExitStack) -> _Place:
    folder = None if request.out is None else Path(request.out)
    if folder is None and request.resume:
        folder = run_folder.last_used(run_folder.default_folders(Path(request.data)))
    if folder is None:
        folder = first_new(run_folder.default_folders(Path(request.data)))
        stack.callback(run_folder.remove_if_empty, folder)
    stack.enter_context(run_folder.occupying(folder))
    earlier = run_folder.earlier_run(folder, resume=request.resume)
    if request.resume and earlier is None:
        log.info("%s holds no checkpoint yet, so the run starts from the beginning", folder)
    return _Place(folder, earlier)


def _identity(request: Request, wishes: Wishes, data: TrainingData) -> dict[str, Any]:
    """Through JSON and back, so that it compares equal to a stored one."""
    asked = {
        "model": request.model,
        "weights": request.weights and Path(request.weights).name,
        "seed": request.seed,
        "minutes": request.minutes,
        "recipe": wishes.base,
        **{key: value for key, value in wishes.flattened().items() if key not in FREE_ON_RESUMING},
    }
    given = {key: value for key, value in asked.items() if value is not None}
    return msgspec.json.decode(msgspec.json.encode({**data.fingerprint, **given}, enc_hook=repr))
