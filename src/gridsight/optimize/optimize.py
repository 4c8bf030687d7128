"""From a model and its data to the fastest file that passes the guard."""

import logging
import tempfile
import time
from pathlib import Path

import onnx
from msgspec.structs import replace

from gridsight.artifacts.export_cache import copy_export, export_bytes, fast_engine
from gridsight.artifacts.hardware import Hardware, threads_within_quota
from gridsight.artifacts.model_file import EXPORT, StoredModel, export_content
from gridsight.artifacts.weights import load_graph
from gridsight.core.errors import GridsightError
from gridsight.data import Split
from gridsight.data.sampling import sample_of
from gridsight.inference.calibration import calibrated_card
from gridsight.inference.evaluation import Evaluation
from gridsight.inference.model import Model
from gridsight.optimize.candidates import Candidate
from gridsight.optimize.data import SearchData
from gridsight.optimize.finetune import can_fine_tune, fine_tune
from gridsight.optimize.guard import Guard
from gridsight.optimize.outcome import Measured, Optimization
from gridsight.optimize.search import Search
from gridsight.optimize.trials import Trial, TrialRunner, describe
from gridsight.training.budget import images_per_second

log = logging.getLogger("gridsight")

_CALIBRATION_IMAGES = 64
_FEWEST_JUDGED_IMAGES = 500
_BASELINE_SHARE = 0.15
"""Of the time: the most that scoring the original may take."""
_CLOSING_SECONDS = 5
_CONFIRMATIONS = 3
"""Time is kept for this many at the original's speed, which is enough for twice as many finalists."""
_LEAST_SPEED_UP = 1.05


def optimize(
    stored: StoredModel, data: SearchData, out: Path, hardware: Hardware, max_drop: float, end: float
) -> Optimization:
    """`max_drop` is a fraction, and `end` a `time.monotonic` reading. `hardware` is for training."""
    graph, plain = load_graph(stored), export_bytes(stored)
    original = Model(stored.card, fast_engine(stored))
    speed = images_per_second(original, data.val.paths, seconds=1)
    val = _affordable(data.val, int(speed * _BASELINE_SHARE * (end - time.monotonic())))
    training = data.training
    guard = Guard(original, data.dataset, val, max_drop, training.train if training else None)
    before = _measured(speed, len(plain), guard.whole.baseline)
    log.info(
        "As it is: %.0f images/s. Searching on %d of %d images", speed, len(guard.search.split), len(val)
    )

    def try_fine_tuning(candidate: Candidate, until: float) -> Candidate | None:
        assert training is not None
        try:
            return fine_tune(candidate, stored, training, hardware, until)
        except GridsightError as error:  # What has passed so far is still worth having.
            log.warning("Training stopped: %s", error.__cause__ or error)
            return None

    with tempfile.TemporaryDirectory() as scratch, threads_within_quota():
        examples = training.train if training else guard.search.split
        runner = TrialRunner(guard.search, _at_most(examples, _CALIBRATION_IMAGES), Path(scratch))
        search = Search(
            Candidate(graph, exported=onnx.load_from_string(plain)),
            runner,
            try_fine_tuning if training and can_fine_tune(stored.card, training) else None,
            end - _CLOSING_SECONDS - _CONFIRMATIONS * len(val) / 2 / speed,
        )
        for trial in search.finalists():
            if time.monotonic() > end:
                break
            if trial.images_per_second < _LEAST_SPEED_UP * speed:
                continue
            verdict = guard.confirm(trial.open(), trial.predictions)
            log.info("On all %d images, %s: %s", len(val), ", ".join(trial.changes), describe(verdict))
            if verdict.passes:
                _write(trial, verdict.evaluation, out)
                after = _measured(trial.images_per_second, out.stat().st_size, verdict.evaluation)
                return Optimization(out, trial.changes, len(val), verdict.agreement, before, after)
    copy_export(stored, out)
    return Optimization(out, (), len(val), 1.0, before, before)


def _affordable(val: Split, images: int) -> Split:
    sample = sample_of(val, max(images, _FEWEST_JUDGED_IMAGES), seed=0)
    if len(sample) < len(val):
        log.warning(
            "Judging by %d of %d images to stay in time; more minutes use more", len(sample), len(val)
        )
    return sample


def _at_most(split: Split, count: int) -> Split:
    """Spread evenly, since a split's images are often sorted by class."""
    return split.subset(range(0, len(split), -(-len(split) // count)))


def _measured(speed: float, size: int, evaluation: Evaluation) -> Measured:
    return Measured(speed, size / 1e6, evaluation.metrics)


def _write(trial: Trial, evaluation: Evaluation, out: Path) -> None:
    card = calibrated_card(trial.card, evaluation, keep_unseen=True)
    card = replace(card, provenance=replace(card.provenance, optimised=trial.changes))
    with EXPORT.writing(out) as scratch:
        scratch.write_bytes(export_content(onnx.load(trial.path), card))
