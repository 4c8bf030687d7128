"""Distillation: a student learns a teacher's logits and embeddings of the same crops."""

from collections.abc import Sequence

import torch
from msgspec.structs import replace
from torch import Tensor
from torch.nn import functional as F

from gridsight.artifacts.graph import Graph
from gridsight.core.card import Card, Category
from gridsight.core.resize import Square
from gridsight.data import TrainingData
from gridsight.networks import Classifier, Network
from gridsight.training.recipes.classifier import ClassifierRecipe
from gridsight.training.tasks.base import UNCALIBRATED_THRESHOLD, Batch, Phase
from gridsight.training.tasks.classification import ClassificationTask

_TEMPERATURE = 2
_EMBEDDING_WEIGHT = 16


class DistillationTask(ClassificationTask):
    """The teacher sees each crop at its own size, and the student at the size in its card."""

    def __init__(self, student: Card, teacher: Graph, data: TrainingData, recipe: ClassifierRecipe) -> None:
        assert isinstance(student.resize, Square)
        # The labels serve only to draw rare classes more often.
        labelled = replace(
            teacher.card,
            classes=tuple(map(Category, data.dataset.classes)),
            multi_label=data.multi_label,
            thresholds=(UNCALIBRATED_THRESHOLD,) * len(data.dataset.classes) * data.multi_label,
        )
        super().__init__(labelled, data.train, recipe, seed=0)
        self._student, self._side, self._teacher = student, student.resize.size, teacher.network

    def phases(self, network: Network) -> Sequence[Phase]:
        teacher = self._teacher
        assert isinstance(network, Classifier)
        assert isinstance(teacher, Classifier)

        def losses(images: Tensor, _: Batch) -> dict[str, Tensor]:
            # Every other image is blended with its neighbour: the teacher can label any picture.
            blend = torch.rand(len(images), 1, 1, 1, device=images.device) / 2
            blend[::2] = 0
            images = images.lerp(images.roll(1, 0), blend)
            with torch.no_grad():
                wanted = teacher.embed(images)
                wanted_logits = teacher.output(wanted).float() / _TEMPERATURE
            embedding = network.embed(F.interpolate(images, self._side, mode="bilinear", antialias=True))
            logits = network.output(embedding).float() / _TEMPERATURE
            if self._student.multi_label:
                divergence = F.binary_cross_entropy_with_logits(
                    logits, wanted_logits.sigmoid(), reduction="sum"
                )
            else:
                divergence = F.kl_div(logits.log_softmax(1), wanted_logits.softmax(1), reduction="sum")
            # A few logits say little about an image. The embedding that they are read from says far more.
            apart = F.mse_loss(embedding.float(), wanted.float()) / wanted.float().square().mean().clamp(
                min=1e-6
            )
            return {
                "logits": _TEMPERATURE**2 * divergence / len(images),
                "embedding": _EMBEDDING_WEIGHT * apart,
            }

        return [Phase(0, network, [network], losses)]
