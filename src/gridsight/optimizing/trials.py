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
from gridsight.inference.evaluation import answers_for
from gridsight.inference.model import Model
from gridsight.optimizing.drafts import Draft
from gridsight.optimizing.guard import Judge, Verdict
from gridsight.optimizing.int8 import quantise

log = logging.getLogger("gridsight")

_TIMED_SECONDS = 1.0
_UNTIMED_IMAGES = 4


@dataclass(frozen=True)
class Trial:
    path: Path
    card: Card
    changes: tuple[str, ...]
    images_per_second: float
    answers: Sequence[Prediction]
    verdict: Verdict

    def open(self) -> Model:
        return _open(self.path, self.card)


class Bench:
    def __init__(self, judge: Judge, calibration: Split, folder: Path) -> None:
        self._judge, self._calibration, self._folder = judge, calibration, folder
        self.trials: list[Trial] = []
        self.seconds_per_trial = 0.0
        """What the latest took. Later ones are of smaller models."""

    def judge(self, draft: Draft, float_share: float) -> Verdict:
        """Try `draft` with that share of its convolutions in float and the rest in int8."""
        started, export, changes = time.monotonic(), draft.export(), list(draft.changes.values())
        if float_share < 1:
            images = map_ahead(draft.card.resize.prepare, self._calibration.paths)
            export = quantise(export, (image.pixels for image in images), float_share)
            changes.insert(0, f"int8 in {1 - float_share:.0%} of the layers" if float_share else "int8")
        onnx.save(export, path := self._folder / f"{len(self.trials)}.onnx")
        model, split = _open(path, draft.card), self._judge.split
        answers = list(answers_for(model, split))
        verdict = self._judge(answers, allow_for_chance=True)
        speed = images_per_second(model, split)
        self.trials.append(Trial(path, draft.card, tuple(changes), speed, answers, verdict))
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
