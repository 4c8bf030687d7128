"""The task of answering as the original classifier does, from smaller images."""

from collections.abc import Sequence

import torch
from msgspec import structs
from torch import Tensor
from torch.nn import functional as F

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware
from gridsight.core.card import Category
from gridsight.data import TrainingData
from gridsight.networks import Classifier, Network
from gridsight.optimize.candidates import Candidate
from gridsight.training.recipes.settings import ClassifierRecipe
from gridsight.training.starting.building import make_task
from gridsight.training.task import Batch, Phase

_TEMPERATURE = 2
_DESCRIPTION_WEIGHT = 16


class Imitation:
    """A task whose targets are the teacher's logits and descriptions of the same crops at its own size."""

    def __init__(
        self, student: Candidate, teacher: Graph, data: TrainingData, recipe: ClassifierRecipe
    ) -> None:
        self.card, self._side, self._teacher = student.card, student.side, teacher.network
        # The labels serve only to draw rare classes more often.
        labelled = structs.replace(
            teacher.card,
            classes=tuple(map(Category, data.dataset.classes)),
            multi_label=data.multi_label,
            thresholds=(0.5,) * len(data.dataset.classes) * data.multi_label,
        )
        crops = make_task(data, labelled, recipe, 0)
        self.batch, self.unpack, self.tints = crops.batch, crops.unpack, crops.tints
        self.steps_per_epoch = crops.steps_per_epoch
        self.headline = "map" if self.card.multi_label else "top1"

    def prepare(self, graph: Graph, hardware: Hardware, deadline: float) -> bool:
        """The student starts with the teacher's head."""
        return True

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
            described = network.embed(F.interpolate(images, self._side, mode="bilinear", antialias=True))
            logits = network.output(described).float() / _TEMPERATURE
            if self.card.multi_label:
                predictions = F.binary_cross_entropy_with_logits(
                    logits, wanted_logits.sigmoid(), reduction="sum"
                )
            else:
                predictions = F.kl_div(logits.log_softmax(1), wanted_logits.softmax(1), reduction="sum")
            # A few logits say little about an image. The description that they are read from says far more.
            apart = F.mse_loss(described.float(), wanted.float()) / wanted.float().square().mean().clamp(
                min=1e-6
            )
            return {
                "answers": _TEMPERATURE**2 * predictions / len(images),
                "descriptions": _DESCRIPTION_WEIGHT * apart,
            }

        return [Phase(0, network, [network], losses)]
