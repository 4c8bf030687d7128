"""Training a candidate at its smaller size: a classifier by distillation, a detector on the labels."""

import numpy as np
from msgspec import structs

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware
from gridsight.artifacts.model_file import StoredModel
from gridsight.artifacts.weights import load_graph
from gridsight.core.card import Card
from gridsight.data import TrainingData
from gridsight.optimize.candidates import Candidate
from gridsight.training.budget import TimeBudget
from gridsight.training.callbacks import ProgressBar
from gridsight.training.recipes.classifier_fast import for_fine_tuning
from gridsight.training.recipes.detector import DETECTOR, DetectorAugmentation
from gridsight.training.recipes.schema import Recipe
from gridsight.training.run_folder import run_of
from gridsight.training.tasks import make_task
from gridsight.training.tasks.base import Task
from gridsight.training.tasks.distillation import DistillationTask
from gridsight.training.trainer import Trainer

_DETECTOR_RATE_SHARE = 0.25
"""The recipe's own rate is for new layers, and would undo more than a short run can mend."""


def can_fine_tune(card: Card, data: TrainingData) -> bool:
    """A detector would forget a class that the labels lack, and no score on this data would show it."""
    labelled = {data.dataset.classes[label] for label in np.unique(data.train.labels)}
    return card.detector is None or (list(data.dataset.classes) == card.names and labelled == set(card.names))


def fine_tune(
    candidate: Candidate,
    original: StoredModel,
    data: TrainingData,
    hardware: Hardware,
    end: float,
) -> Candidate:
    """Train a copy of `candidate` on `data.train` until `end`, a `time.monotonic` reading."""
    card, backbone = candidate.card, candidate.graph.network.backbone
    if not card.provenance.predates_hashes:  # The training images may be new to the model.
        card = structs.replace(card, provenance=structs.replace(card.provenance, seen=data.seen()))
    student = candidate.changed("training", "fine-tuned" if card.detector else "distilled", card)
    recipe: Recipe
    task: Task
    if card.detector:
        usual = DETECTOR.optimiser
        optimiser = structs.replace(usual, rate=_DETECTOR_RATE_SHARE * usual.rate)
        recipe = structs.replace(
            DETECTOR,
            optimiser=optimiser,
            detector=card.detector,
            frozen_stages=DETECTOR.frozen_stages if backbone.prefix_tokens is None else len(backbone.widths),
            augmentation=_augmentation_for(original),
        )
        task = make_task(data, card, recipe, 0)
    else:
        recipe = structs.replace(for_fine_tuning(student.graph), token_share=1.0)
        task = DistillationTask.of_original(hardware.place(load_graph(original)).eval(), data, recipe)
    progress = ProgressBar(f"Training at {student.side} pixels")
    trainer = Trainer(student.graph, task, recipe, hardware, callbacks=[progress])
    with hardware.explaining_memory(lambda: "choose another --device"):
        trainer.fit(TimeBudget(end, trainer.state))
    student.graph = Graph(student.graph.network.cpu(), card).eval()
    return student


def _augmentation_for(detector: StoredModel) -> DetectorAugmentation:
    """A flip or a colour may change the class, so only those that the detector's own run used are safe."""
    used = run.recipe["augmentation"] if (run := run_of(detector)) else {"flip": False, "colour": 0}
    return structs.replace(DETECTOR.augmentation, flip=used["flip"], colour=used["colour"])
