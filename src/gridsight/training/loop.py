"""The one training loop."""

import itertools
from contextlib import closing

from gridsight.core.errors import Interrupted, NotFinite
from gridsight.core.progress import Progress
from gridsight.core.threads import map_ahead
from gridsight.training.meter import Meter
from gridsight.training.pace import Pace
from gridsight.training.signals import deferring_signals
from gridsight.training.stepper import Stepper
from gridsight.training.storage.keeper import Keeper
from gridsight.training.storage.records import Standing
from gridsight.training.team import Team
from gridsight.training.validation import Validator


def fit(
    stepper: Stepper, validate: Validator, keeper: Keeper, pace: Pace, team: Team, progress: Progress
) -> None:
    """Step or validate, from where `keeper` stands, until `pace` says done and those weights are scored."""
    standing, task, meter = keeper.standing, stepper.task, Meter()
    # A CPU's cores are all busy with the step, and more loaders would only interrupt it.
    loaders = 1 if stepper.hardware.device.type == "cpu" else None
    ahead = map_ahead(stepper.batches, itertools.count(standing.steps), workers=loaders)
    with closing(ahead), deferring_signals() as signals:
        while standing.done < 1 or not standing.just_validated:
            if _validation_is_due(standing, stepper.phases[-1].start):
                stepper.rest()
                if not stepper.is_finite():
                    raise NotFinite(f"the weights stopped being finite by step {standing.steps}")
                keeper.validated(validate())
                meter.restart()
            else:
                batches = next(ahead)
                note = meter.add(stepper.step(batches, standing), team.size * sum(len(b[0]) for b in batches))
                standing.steps += 1
                if note:
                    score = (
                        f"  val {task.headline} {last[task.headline]:.3f}" for last in standing.history[-1:]
                    )
                    progress(
                        standing.done,
                        f"epoch {standing.steps / task.steps_per_epoch:.1f}  {note}{''.join(score)}",
                    )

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
            if not (standing.just_validated or _validation_is_due(standing, stepper.phases[-1].start)):
                keeper.checkpoint_if_due()


def _validation_is_due(standing: Standing, start: float) -> bool:
    """Validations are spread evenly from the fraction `start` of the run to its end."""
    share = (len(standing.history) + 1) / standing.validations
    return not standing.just_validated and standing.done >= (1 if share >= 1 else start + share * (1 - start))
