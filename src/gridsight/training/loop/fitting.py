"""The one training loop."""

import itertools
from contextlib import closing

from gridsight.core.errors import Interrupted, NotFinite
from gridsight.core.progress import Progress
from gridsight.core.threads import map_ahead
from gridsight.training.loop.meter import Meter
from gridsight.training.loop.pace import Pace
from gridsight.training.loop.schedule import validations_until_stop
from gridsight.training.loop.signals import deferring_signals
from gridsight.training.loop.stepper import Stepper
from gridsight.training.loop.validation import Validator
from gridsight.training.storage.keeper import Keeper
from gridsight.training.storage.records import Standing
from gridsight.training.team import Team


def fit(
    stepper: Stepper, validate: Validator, keeper: Keeper, pace: Pace, team: Team, progress: Progress
) -> None:
    """Step or validate, from where `keeper` stands, until `pace` says done and those weights are scored."""
    standing, meter = keeper.standing, Meter(keeper.standing)
    # A CPU's cores are all busy with the step, and more loaders would only interrupt it.
    loaders = 1 if stepper.hardware.device.type == "cpu" else None
    ahead = map_ahead(stepper.batches, itertools.count(standing.steps), workers=loaders)
    with closing(ahead), deferring_signals() as signals:
        while not _is_over(standing, stepper):
            if _validation_is_due(standing, stepper):
                stepper.rest(for_good=standing.done >= 1)
                if not stepper.is_finite():
                    raise NotFinite(f"the weights stopped being finite by step {standing.steps}")
                meter.plot()
                keeper.validated(validate())
                meter.restart()
            else:
                batches = next(ahead)
                images = team.size * sum(len(pixels) for pixels, *_ in batches)
                loss = stepper.step(batches, standing)
                standing.steps += 1
                if reading := meter.add(loss, images):
                    progress(*_report(standing, stepper, reading))

            # One decision for all ranks, whose clocks and signals differ.
            done, signal, diverged = team.highest(
                pace.done(standing.steps, len(standing.history)), max(signals, default=0), meter.diverged
            )
            standing.done = max(standing.done, done)
            if diverged:
                raise NotFinite(f"the loss stopped being finite by step {standing.steps}")
            if signal:
                keeper.checkpoint()
                raise Interrupted(int(signal), keeper.folder)
            if not (standing.just_validated or _validation_is_due(standing, stepper)):
                keeper.checkpoint_if_due()


def _is_over(standing: Standing, stepper: Stepper) -> bool:
    return standing.just_validated and (standing.done >= 1 or _validations_left(standing, stepper) <= 0)


def _validations_left(standing: Standing, stepper: Stepper) -> float:
    return validations_until_stop(stepper.recipe.schedule, standing.scores(stepper.task.headline))


def _validation_is_due(standing: Standing, stepper: Stepper) -> bool:
    """Validations are spread evenly over the last phase."""
    start, share = stepper.phases[-1].start, (len(standing.history) + 1) / standing.validations
    return not standing.just_validated and standing.done >= (1 if share >= 1 else start + share * (1 - start))


def _report(standing: Standing, stepper: Stepper, reading: str) -> tuple[float, str]:
    """The fraction done, of a run that ends as soon as its scores so far allow, and a note."""
    task = stepper.task
    end = min(1, (len(standing.history) + _validations_left(standing, stepper)) / standing.validations)
    latest = "".join(f"  val {task.headline} {score:.3f}" for score in standing.scores(task.headline)[-1:])
    return standing.done / end, f"epoch {standing.steps / task.steps_per_epoch:.1f}  {reading}{latest}"
