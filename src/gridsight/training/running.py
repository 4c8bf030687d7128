"""From a job to a finished run: its start or its checkpoint, the session, and the files that end it."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial

from msgspec.structs import replace

from gridsight.artifacts.export import Trace
from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware, threads_within_quota
from gridsight.artifacts.model_file import MODEL_FILE, read_model_file
from gridsight.artifacts.published import seconds_spent_downloading
from gridsight.artifacts.weights import load_graph
from gridsight.core.progress import Progress, no_progress, progress_bar
from gridsight.core.resize import Square
from gridsight.inference.evaluation import EvaluationOutputs
from gridsight.training.finishing import reporting, warming
from gridsight.training.loop.session import Session
from gridsight.training.loop.validation import Validator
from gridsight.training.recipes.choosing import choose_recipe, resumed_recipe
from gridsight.training.recipes.situation import Situation
from gridsight.training.request import Job
from gridsight.training.starting.building import make_card, make_graph, make_task
from gridsight.training.starting.choosing import choose_start, default_weights, model_for_scratch
from gridsight.training.storage.records import Finished, RunState, Standing
from gridsight.training.storage.run_folder import BOARD_FOLDER, Run, finish
from gridsight.training.team import Team

log = logging.getLogger("gridsight")

_START_AND_EXIT_SECONDS = 2.5


def run(job: Job, team: Team, started: float, allowed: float) -> Run:
    """Ends within `allowed` seconds of `started`, a `time.monotonic` reading less all downloading so far."""
    request = job.request
    hardware = Hardware.choose(
        request.device, request.precision, rank=team.local_rank if team.size > 1 else None
    )
    if job.stopped:
        recipe = resumed_recipe(job.stopped.recipe, job.stopped.card.task, job.wishes)
        state, weights = replace(job.stopped, recipe=recipe), None
    else:
        state, weights = _beginning(job, hardware, team)
    task = make_task(job.data, state.card, state.recipe, request.seed)
    with hardware.own_generators():
        hardware.seed(request.seed)
        graph = make_graph(state.card, weights, state.recipe)
    session = Session(job.data, state, task, graph, hardware, team, request.seed)
    _announce(state, hardware, team)

    end = started + seconds_spent_downloading() + allowed
    warms = team.leads and warming.is_worth_warming(hardware.device.type, allowed)
    trace = Trace(graph) if warms else None
    reserve = _START_AND_EXIT_SECONDS + reporting.estimated_seconds(state.card, len(job.data.val))
    reserve += trace.estimated_seconds_to_finish if trace else 0
    with (
        threads_within_quota(),
        _showing(job, state.standing) if team.leads else nullcontext(no_progress) as progress,
    ):
        outputs = session.run(job.folder, end, reserve, progress)
    history, kept = state.standing.history, state.standing.kept
    assert kept is not None
    if team.leads:
        reporting.write_report(
            job.folder, partial(_with_saved_model, outputs, job, state, hardware), state, task
        )
        record = Finished(
            identity=job.identity,
            sample_share=job.data.share,
            recipe=state.recipe,
            history=history,
            losses=state.standing.losses,
            validation=kept,
            diverged=state.standing.diverged,
        )
        finish(job.folder, record)
    if trace:
        warming.warm_engine_cache(trace, job.folder / MODEL_FILE)
    return Run(job.folder, kept)


@contextmanager
def _showing(job: Job, standing: Standing) -> Iterator[Progress]:
    with ExitStack() as stack:
        progress = stack.enter_context(progress_bar("Training"))
        if job.request.tensorboard:
            from gridsight.training.finishing.board import logging_curves

            progress = stack.enter_context(logging_curves(job.folder / BOARD_FOLDER, standing, progress))
        yield progress


def _with_saved_model(
    outputs: EvaluationOutputs | None, job: Job, state: RunState, hardware: Hardware
) -> EvaluationOutputs:
    """The saved card has the thresholds. Answers that an earlier process had are worked out again."""
    stored = read_model_file(job.folder / MODEL_FILE)
    if outputs is None:
        validator = Validator(load_graph(stored), job.data, hardware, Team())
        validator.use_only(state.standing.validation_images or len(job.data.val))
        outputs = validator()
    return outputs._replace(card=stored.card)


def _beginning(job: Job, hardware: Hardware, team: Team) -> tuple[RunState, Graph | None]:
    """A run at its first step, and its starting weights."""
    request, data, weights = job.request, job.data, job.request.weights
    if request.model is None and weights is None and job.wishes.base == "fast":
        weights = team.from_leader(lambda: default_weights(data.dataset.task, hardware, request.minutes))
    model = request.model or (model_for_scratch(data) if weights == "none" else None)
    start = choose_start(data.dataset.task, model, weights)
    open_ended = request.minutes is None and "epochs" not in job.wishes.flattened()
    on_cpu = hardware.device.type == "cpu"
    situation = Situation(
        data, start.architecture, start.card, request.minutes, open_ended, on_cpu, hardware.can_compile
    )
    # Machines may differ, and all ranks must train alike.
    recipe = team.from_leader(lambda: choose_recipe(job.wishes, situation))
    card = make_card(data, start, recipe, request.seed)
    state = RunState(
        identity=job.identity, sample_share=data.share, recipe=recipe, card=card, standing=Standing()
    )
    return state, start.weights


def _announce(state: RunState, hardware: Hardware, team: Team) -> None:
    card, resize, steps = state.card, state.card.resize, state.standing.steps
    log.info(
        "%s %s from %s at %s pixels, on %s%s",
        "Resuming" if steps else "Training",
        card.architecture,
        f"step {steps}" if steps else card.provenance.weights or "scratch",
        resize.size if isinstance(resize, Square) else f"a short side of {resize.short_side}",
        f"{team.size} devices: " * (team.size > 1),
        hardware,
    )
    if state.recipe.learn_from_val:
        log.warning("val is trained on too, so its scores will flatter")
