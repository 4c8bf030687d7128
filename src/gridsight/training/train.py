"""From arguments to a finished run: the folder, the data, the recipe, the Trainer, and the closing files."""

import logging
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
import torch
from msgspec.structs import replace

from gridsight.artifacts.export import Trace
from gridsight.artifacts.export_cache import export_slot, fast_engine
from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware, threads_within_quota
from gridsight.artifacts.model_file import MODEL_FILE, read_model_file
from gridsight.artifacts.weights import load_graph
from gridsight.core.errors import GridsightError, Interrupted, NotFinite, UnreadableImage
from gridsight.core.resize import Square
from gridsight.data import TrainingData, training_data
from gridsight.inference.cache import store
from gridsight.inference.evaluation import EvaluationOutputs
from gridsight.inference.model import Model
from gridsight.training import budget, distributed, run_folder
from gridsight.training.arguments import TrainArguments
from gridsight.training.budget import Deadline
from gridsight.training.callbacks import Callback
from gridsight.training.checkpoint import Checkpointer, CheckpointRecord, TrainState, earlier_run
from gridsight.training.distributed import ProcessGroup
from gridsight.training.pretrained import load_pretrained, starting_card
from gridsight.training.recipes.resolve import check_overrides, resolve_recipe, resumed_recipe
from gridsight.training.recipes.schema import Context
from gridsight.training.run_folder import CHECKPOINT_FILE, Run, RunRecord
from gridsight.training.tasks import TASKS, make_card, make_graph, make_task
from gridsight.training.trainer import Trainer
from gridsight.training.validation import Validator

log = logging.getLogger("gridsight")

type WriteReport = Callable[[Path, Trainer, EvaluationOutputs], None]
"""Given the run's folder, its Trainer and the saved model's outputs on `val`."""


def train(
    arguments: TrainArguments,
    group: ProcessGroup,
    deadline: Deadline,
    callbacks: Sequence[Callback] = (),
    write_report: WriteReport | None = None,
) -> Run:
    """Every rank calls this. Only the main one writes files, and calls `callbacks` and `write_report`."""
    _require_autograd()
    with ExitStack() as stack:
        folder, earlier = group.broadcast(lambda: _take_folder(arguments, stack))
        data = _load_data(arguments, earlier, group, deadline)
        identity = arguments.identity(data)
        _refuse_changes(
            group.broadcast(lambda: identity), identity, f"rank {group.rank}: differs from rank 0"
        )
        if earlier:
            _refuse_changes(earlier.identity, identity, f"{folder}: cannot be resumed with changes")
        if isinstance(earlier, RunRecord):
            log.info("The run in %s has finished already", folder)
            if earlier.diverged:
                log.warning("It stopped early, because its values stopped being finite")
            return Run(folder, earlier.validation)

        stack.enter_context(threads_within_quota())
        hardware = Hardware.choose(
            arguments.device, arguments.precision, rank=group.local_rank if group.size > 1 else None
        )
        if earlier:
            deadline.resume(earlier.state.seconds_left)
            record = replace(
                earlier, recipe=resumed_recipe(earlier.recipe, earlier.card, arguments.overrides)
            )
            weights = None
        else:
            with hardware.explaining_memory(lambda: "add a small --set pass_size, or a smaller --size"):
                record, weights = _plan(arguments, data, identity, hardware, group, deadline)
        _announce(record, hardware, group)

        task = make_task(data, record.card, record.recipe, arguments.seed)
        with hardware.own_generators():
            hardware.seed(arguments.seed)
            graph = make_graph(record.card, weights, record.recipe)
        trace = Trace(graph) if group.is_main and budget.is_worth_warming(hardware, deadline) else None
        deadline.reserve(budget.closing_seconds(record.card, len(data.val), trace))

        with hardware.explaining_memory(lambda: _memory_advice(record, folder, group)):
            with hardware.own_generators():
                if earlier:  # With the time that it had at first, so that it comes out as well as it did.
                    with deadline.paused():
                        task.setup(graph, hardware, Deadline(arguments.minutes).after(budget.SETUP_SHARE))
                else:
                    task.setup(graph, hardware, deadline.after(budget.SETUP_SHARE))
                    until = deadline.after(budget.PREPARING_SHARE)
                    group.broadcast(lambda: task.prepare(graph, hardware, until))  # Its weights follow later.
            trainer = Trainer(
                graph,
                task,
                record.recipe,
                hardware,
                seed=arguments.seed,
                group=group,
                state=record.state,
                validator=Validator(graph, data, hardware, group),
                checkpointer=Checkpointer(folder, record, group, deadline),
                callbacks=callbacks if group.is_main else (),
            )
            _fit(trainer, deadline, folder)

        assert record.state.best is not None
        if group.is_main:
            if write_report:
                _report(write_report, trainer, data, folder)
            run_folder.finish(folder, record.finished())
        ready = _warm_engine_cache(trace, folder / MODEL_FILE) if trace else None
        if hardware.device.type == "cuda" and trainer.validator:  # `predict` will run it in the same way.
            ready = trainer.validator.model
        return Run(
            folder, record.state.best, budget.images_per_second(ready, data.val.paths) if ready else None
        )


def _require_autograd() -> None:
    """torch refuses a backward pass in a forked child, if the parent's started threads for a device."""
    try:
        with torch.enable_grad():
            torch.ones((), requires_grad=True).backward()
    except RuntimeError as error:
        if "fork" in str(error):
            raise GridsightError(
                "cannot train in a process that was forked from one that has trained; "
                'start it with multiprocessing.get_context("spawn")'
            ) from error


def _take_folder(
    arguments: TrainArguments, stack: ExitStack
) -> tuple[Path, CheckpointRecord | RunRecord | None]:
    """The run's folder, locked until `stack` closes, and what there is to resume in it."""
    folder = stack.enter_context(run_folder.taking(arguments.out, arguments.data[0], resume=arguments.resume))
    earlier = earlier_run(folder, resume=arguments.resume)
    if arguments.resume and earlier is None:
        log.info("%s holds no checkpoint yet, so the run starts from the beginning", folder)
    return folder, earlier


def _load_data(
    arguments: TrainArguments,
    earlier: CheckpointRecord | RunRecord | None,
    group: ProcessGroup,
    deadline: Deadline,
) -> TrainingData:
    data = training_data(
        arguments.data,
        arguments.images,
        seed=arguments.seed,
        classes=arguments.classes,
        background=arguments.background,
        ancestor=None if earlier else starting_card(arguments.weights),
        resumed=earlier.card if isinstance(earlier, CheckpointRecord) else None,
        seconds=budget.CHECKING_SHARE * deadline.allowed,
        # The share depends on timing, and every rank and every resumption must have the same images.
        settle=lambda share: earlier.sample_share if earlier else group.broadcast(lambda: share),
    )
    if isinstance(earlier, RunRecord):
        return data  # It is only compared, and need not be divided as the finished run's was.
    log.info("%s", data.summary)
    for warning in data.warnings:
        log.warning("%s", warning)
    return data


def _refuse_changes(then: dict[str, Any], now: dict[str, Any], complaint: str) -> None:
    changes = [
        f"{key} was {then.get(key, 'not given')}, and is now {now.get(key, 'not given')}"
        for key in {**then, **now}
        if then.get(key) != now.get(key)
    ]
    if changes:
        more = f"; and {len(changes) - 3} more" if len(changes) > 3 else ""
        raise GridsightError(f"{complaint}: {'; '.join(changes[:3])}{more}")


def _plan(
    arguments: TrainArguments,
    data: TrainingData,
    identity: dict[str, Any],
    hardware: Hardware,
    group: ProcessGroup,
    deadline: Deadline,
) -> tuple[CheckpointRecord, Graph | None]:
    """A run at its first step, and its pretrained weights. Machines may differ, so the main rank decides."""
    if arguments.minutes is not None and (file := arguments.overrides.origins.get("epochs")):
        raise GridsightError(f"give minutes or epochs, not both; {file} sets epochs")
    check_overrides(arguments.overrides, data.dataset.task)
    context = Context(
        data,
        hardware,
        arguments.overrides,
        arguments.minutes,
        arguments.seed,
        arguments.prefer,
        deadline,
        group.size,
    )
    model, weights = group.broadcast(
        lambda: TASKS[data.dataset.task].choose_model(context, arguments.model, arguments.weights)
    )
    pretrained = load_pretrained(data.dataset.task, model, weights)
    recipe = group.broadcast(lambda: resolve_recipe(context, pretrained))
    record = CheckpointRecord(
        identity=identity,
        sample_share=data.share,
        recipe=recipe,
        card=make_card(data, pretrained, recipe, arguments.seed),
        state=TrainState(),
    )
    return record, pretrained.graph


def _announce(record: CheckpointRecord, hardware: Hardware, group: ProcessGroup) -> None:
    card, resize, steps = record.card, record.card.resize, record.state.steps
    log.info(
        "%s %s from %s at %s pixels, on %s%s",
        "Resuming" if steps else "Training",
        card.architecture,
        f"step {steps}" if steps else card.provenance.weights or "scratch",
        resize.size if isinstance(resize, Square) else f"a short side of {resize.short_side}",
        f"{group.size} devices: " * (group.size > 1),
        hardware,
    )
    if record.recipe.learn_from_val:
        log.warning("val is trained on too, so its scores will be too high")


def _fit(trainer: Trainer, deadline: Deadline, folder: Path) -> None:
    """A failure is turned into advice or, if there is a model to keep, into an early end."""
    try:
        trainer.fit(budget.plan(trainer, deadline))
    except UnreadableImage as error:
        advice = f"put it back, and run again{_resuming(trainer.state, folder)}"
        raise UnreadableImage(f"{error}; {advice}") from error
    except NotFinite as error:
        advice = "lower optimiser.rate with --set"
        if trainer.state.best is None:
            if trainer.group.is_main:  # It could only lead to the same place again.
                (folder / CHECKPOINT_FILE).unlink(missing_ok=True)
            raise GridsightError(f"{folder / MODEL_FILE}: not written, because {error}; {advice}") from error
        trainer.state.diverged = True
        log.warning("Stopped early, because %s. The best model so far is kept; %s", error, advice)


def _resuming(state: TrainState, folder: Path) -> str:
    """Before the first step there is nothing to resume, and `--resume` might find another run."""
    return f" with --out {folder} --resume" if state.steps else ""


def _memory_advice(record: CheckpointRecord, folder: Path, group: ProcessGroup) -> str:
    if half := min(record.recipe.pass_size, -(-record.recipe.batch_size // group.size)) // 2:
        return f"add --set pass_size={half} and run again{_resuming(record.state, folder)}"
    return "choose a smaller --size or --model"


def _report(write_report: WriteReport, trainer: Trainer, data: TrainingData, folder: Path) -> None:
    """The model is safe by now, so a report that cannot be made costs only a warning."""
    try:
        stored, outputs = read_model_file(folder / MODEL_FILE), trainer.best_outputs
        if outputs is None:  # The best model is from before a resumption.
            validator = Validator(load_graph(stored), data, trainer.hardware, ProcessGroup())
            validator.use_only(trainer.state.validation_images or len(data.val))
            outputs = validator()
        write_report(folder, trainer, outputs._replace(card=stored.card))  # That card has the thresholds.
    except GridsightError as error:
        log.warning("The model is saved, but its report is not: %s", error)


def _warm_engine_cache(trace: Trace, model_path: Path) -> Model | None:
    """The model on the fast engine, converted now so that its first prediction does not wait."""
    stored = read_model_file(model_path)
    try:
        store(export_slot(stored), lambda path: trace.save(load_graph(stored), path))
        (engine := fast_engine(stored)).warm()
    except GridsightError as error:
        log.warning("The model is saved, but its conversion for the fast engine is not: %s", error)
        return None
    return Model(stored.card, engine)


if __name__ == "__main__":  # A worker that `distributed.launch` started.
    logging.disable()
    try:
        with distributed.join_as_worker() as (worker_group, payload):
            worker_arguments = msgspec.json.decode(payload, type=TrainArguments)
            train(worker_arguments, worker_group, Deadline(worker_arguments.minutes))
    except distributed.RankLost, Interrupted:
        sys.exit(1)
    except GridsightError as failure:
        sys.exit(str(failure))
