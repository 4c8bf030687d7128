"""Trying a draft as the file that it would become, on the engine that will run it."""

import itertools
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
from gridsight.optimize.guard import Judge, Verdict
from gridsight.optimize.quantize import quantize

log = logging.getLogger("gridsight")

_TIMED_SECONDS = 1.0
_UNTIMED_IMAGES = 4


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


class Bench:
    def __init__(self, judge: Judge, calibration: Split, folder: Path) -> None:
        self._judge, self._calibration, self._folder = judge, calibration, folder
        self.trials: list[Trial] = []
        self.seconds_per_trial = 0.0
        """What the latest took. Later ones are of smaller models."""

    def judge(self, candidate: Candidate, float_share: float) -> Verdict:
        """Try `candidate` with that share of its convolutions in float and the rest in int8."""
        started, export, changes = time.monotonic(), candidate.export(), list(candidate.changes.values())
        if float_share < 1:
            images = map_ahead(candidate.card.resize.prepare, self._calibration.paths)
            export = quantize(export, (image.pixels for image in images), float_share)
            changes.insert(0, f"int8 in {1 - float_share:.0%} of the layers" if float_share else "int8")
        onnx.save(export, path := self._folder / f"{len(self.trials)}.onnx")
        model, split = _open(path, candidate.card), self._judge.split
        predictions = list(predict_split(model, split))
        verdict = self._judge(predictions, allow_for_chance=True)
        speed = images_per_second(model, split)
        self.trials.append(Trial(path, candidate.card, tuple(changes), speed, predictions, verdict))
        self.seconds_per_trial = time.monotonic() - started
        log.info("%s: %.0f images/s, %s", ", ".join(changes), speed, describe(verdict))
        return verdict


def describe(verdict: Verdict) -> str:
    outcome = "passes" if verdict.passes else "fails"
    return f"{-100 * verdict.drop:+.1f} points, agreement {verdict.agreement:.3f}: {outcome}"


def images_per_second(model: Model, split: Split) -> float:
    """From files to answers, once the queues are full."""
    model.predict(split.paths[0])  # Raises if none can be read, where the endless stream would wait for ever.
    answered = model.stream(itertools.cycle(split.paths))
    for _ in itertools.islice(answered, _UNTIMED_IMAGES):
        pass
    started = time.monotonic()
    for count, _ in enumerate(answered, start=1):
        if (seconds := time.monotonic() - started) >= _TIMED_SECONDS and count >= _UNTIMED_IMAGES:
            return count / seconds
    raise AssertionError("the images never end")


def _open(path: Path, card: Card) -> Model:
    return Model(card, OpenVinoEngine(path, card, "auto", path.with_suffix("")))
