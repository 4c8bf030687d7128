"""Training a draft at its smaller size: a classifier on the original's answers, a detector on the labels."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware
from gridsight.artifacts.model_file import StoredModel
from gridsight.artifacts.weights import load_graph
from gridsight.core.card import Card
from gridsight.core.errors import Interrupted
from gridsight.core.progress import Progress
from gridsight.data import TrainingData
from gridsight.optimize.candidates import Candidate
from gridsight.optimize.distilling import Imitation
from gridsight.training.loop.session import Session
from gridsight.training.recipes import fast
from gridsight.training.recipes.settings import DetectorAugmentation, Recipe
from gridsight.training.starting.building import make_task
from gridsight.training.storage.records import RunState, Standing
from gridsight.training.storage.run_folder import run_of
from gridsight.training.task import Task
from gridsight.training.team import Team

_DETECTOR_RATE_SHARE = 0.25
"""The recipe's own rate is for new layers, and would undo more than a short lesson can mend."""


def can_teach(card: Card, data: TrainingData) -> bool:
    """A detector would forget a class that the labels lack, and no score on this data would show it."""
    labelled = {data.dataset.classes[label] for label in np.unique(data.train.labels)}
    return card.detector is None or (list(data.dataset.classes) == card.names and labelled == set(card.names))


def teach(
    candidate: Candidate,
    original: StoredModel,
    data: TrainingData,
    hardware: Hardware,
    end: float,
    progress: Progress,
) -> Candidate:
    """Train a copy of `candidate` on `data.train` until `end`, a `time.monotonic` reading."""
    card = candidate.card
    student = candidate.changed("training", "fine-tuned" if card.detector else "distilled", card)
    recipe: Recipe
    task: Task
    if card.detector:
        usual = fast.DETECTOR.optimiser
        optimiser = structs.replace(usual, rate=_DETECTOR_RATE_SHARE * usual.rate)
        recipe = structs.replace(
            fast.DETECTOR,
            optimiser=optimiser,
            detector=card.detector,
            augmentation=_augmentation_for(original),
        )
        task = make_task(data, card, recipe, 0)
    else:
        recipe = fast.for_backbone(fast.CLASSIFIER, card.architecture)
        task = Imitation(student, hardware.place(load_graph(original)).eval(), data, recipe)
    recipe = structs.replace(recipe, validations=1, keep="last")
    state = RunState(identity={}, sample_share=1, recipe=recipe, card=card, standing=Standing())
    # The loop ends on a validation. It chooses nothing here, so one labelled image will do.
    token = replace(data, val=data.val.subset(data.val.owners()[~data.val.ignored][:1]))
    with tempfile.TemporaryDirectory() as scratch:
        try:
            Session(token, state, task, student.graph, hardware, Team(), 0).run(
                Path(scratch), end, 0, progress
            )
        except Interrupted:
            raise KeyboardInterrupt from None  # There is nothing to resume.
    student.graph = Graph(student.graph.network.cpu(), card).eval()
    return student


def _augmentation_for(detector: StoredModel) -> DetectorAugmentation:
    """A flip or a colour may change the class, so only those that the detector's own run used are safe."""
    used = run.recipe["augmentation"] if (run := run_of(detector)) else {"flip": False, "colour": 0}
    return structs.replace(fast.DETECTOR.augmentation, flip=used["flip"], colour=used["colour"])
