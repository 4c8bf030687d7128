"""Trying a candidate as the file that it would become, on the engine that will run it."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx

from gridsight.core.card import Card
from gridsight.core.results import Prediction
from gridsight.core.threads import map_ahead
from gridsight.data import Split
from gridsight.inference.engines.openvino import OpenVinoEngine
from gridsight.inference.evaluation import predict_split
from gridsight.inference.model import Model
from gridsight.optimize.candidates import Candidate
from gridsight.optimize.guard import Comparison, Verdict
from gridsight.optimize.quantize import quantize
from gridsight.training.budget import images_per_second

log = logging.getLogger("gridsight")

_TIMED_SECONDS = 1.0


@dataclass(frozen=True)
class Trial:
    path: Path
    card: Card
    changes: tuple[str, ...]
    images_per_second: float
    predictions: Sequence[Prediction]
    verdict: Verdict

    def open(self) -> Model:
        return _open(self.path, self.card)


class TrialRunner:
    def __init__(self, comparison: Comparison, calibration: Split, folder: Path) -> None:
        self._comparison, self._calibration, self._folder = comparison, calibration, folder
        self.trials: list[Trial] = []
        self.seconds_per_trial = 0.0
        """What the latest took. Later ones are of smaller models."""

    def run(self, candidate: Candidate, float_share: float) -> Verdict:
        """Try `candidate` with that share of its layers in float and the rest in int8."""
        started, export, changes = time.monotonic(), candidate.export(), list(candidate.changes.values())
        if float_share < 1:
            images = map_ahead(candidate.card.resize.prepare, self._calibration.paths)
            export = quantize(export, (image.pixels for image in images), float_share)
            changes.insert(0, f"int8 in {1 - float_share:.0%} of the layers" if float_share else "int8")
        onnx.save(export, path := self._folder / f"{len(self.trials)}.onnx")
        model, split = _open(path, candidate.card), self._comparison.split
        predictions = list(predict_split(model, split))
        verdict = self._comparison(predictions, allow_for_chance=True)
        speed = images_per_second(model, split.paths, _TIMED_SECONDS)
        self.trials.append(Trial(path, candidate.card, tuple(changes), speed, predictions, verdict))
        self.seconds_per_trial = time.monotonic() - started
        log.info("%s: %.0f images/s, %s", ", ".join(changes), speed, describe(verdict))
        return verdict


def describe(verdict: Verdict) -> str:
    outcome = "passes" if verdict.passes else "fails"
    return f"{-100 * verdict.drop:+.1f} points, agreement {verdict.agreement:.3f}: {outcome}"


def _open(path: Path, card: Card) -> Model:
    return Model(card, OpenVinoEngine(path, card, "auto", path.with_suffix("")))
