"""Distillation: a student learns what a teacher makes of the same crops."""

from typing import Self

import torch
from msgspec.structs import replace
from torch import Tensor
from torch.nn import functional as F

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware
from gridsight.artifacts.locate import locate
from gridsight.artifacts.weights import load_graph
from gridsight.core.card import Card, Category
from gridsight.core.errors import GridsightError
from gridsight.core.resize import Square
from gridsight.data import TrainingData
from gridsight.networks import Classifier
from gridsight.training.augment import apply_jitter
from gridsight.training.recipes.classifier import ClassifierRecipe
from gridsight.training.tasks.base import UNCALIBRATED_THRESHOLD, Batch
from gridsight.training.tasks.classification import ClassificationTask, progressive_resize

_TEMPERATURE = 2
_EMBEDDING_WEIGHT = 16
_TEACHER_SHARE_OF_THE_SIDE = 0.57
"""A pretrained teacher labels every crop of every step, so it sees them smaller than its usual size."""


class DistillationTask(ClassificationTask):
    """Crops are cut at the size in `card`, and each network is shown them at the size in its own."""

    _teacher: Graph
    _shares_embeddings = False
    """Whether the student began as the teacher, so that their embeddings mean the same."""

    @classmethod
    def of_original(cls, teacher: Graph, data: TrainingData, recipe: ClassifierRecipe) -> Self:
        """For a student that is a cheaper copy of `teacher`, whose classes need not be the data's."""
        # The labels serve only to draw rare classes more often.
        labelled = replace(
            teacher.card,
            classes=tuple(map(Category, data.dataset.classes)),
            multi_label=data.multi_label,
            thresholds=(UNCALIBRATED_THRESHOLD,) * len(data.dataset.classes) * data.multi_label,
        )
        task = cls(labelled, data.train, recipe, seed=0)
        task._teacher, task._shares_embeddings = teacher, True
        return task

    def setup(self, graph: Graph, hardware: Hardware, deadline: float) -> None:
        """The teacher is the recipe's pretrained network, under a linear probe for these classes."""
        assert self._recipe.teacher is not None
        published = load_graph(locate(self._recipe.teacher))
        network = published.network
        if not isinstance(network, Classifier):
            raise GridsightError(
                f"settings: the teacher {self._recipe.teacher} is a detector; name a classifier"
            )
        network.output = torch.nn.Linear(network.output.in_features, len(self.card.classes))
        card = replace(published.card, resize=self._teacher_square(published))
        self._teacher = Graph(network, card)
        self._fit_probe(self._teacher, hardware, deadline)

    def preprocess(self, graph: Graph, loaded: Batch, progress: float) -> Batch:
        """The student's images, then the teacher's."""
        pixels, *_, jitter = loaded
        pixels = apply_jitter(pixels, jitter)
        # Every other image is blended with its neighbour: the teacher can label any picture.
        blend = torch.rand(len(pixels), 1, 1, 1, device=pixels.device) / 2
        blend[::2] = 0
        pixels = pixels.lerp(pixels.roll(1, 0), blend)
        images, teachers = (_at_its_size(one.normalise(pixels), one.card) for one in (graph, self._teacher))
        return progressive_resize(images, self._recipe.first_size_share, progress), teachers

    def _losses(self, network: Classifier, images: Tensor, targets: Batch) -> dict[str, Tensor]:
        teacher = self._teacher.network
        assert isinstance(teacher, Classifier)
        with torch.no_grad():
            wanted = teacher.embed(targets[0]).float()
            wanted_logits = teacher.output(wanted).float() / _TEMPERATURE
        embeddings = self._training_embeddings(network, images).float()
        logits = network.output(embeddings).float() / _TEMPERATURE
        if (self._teacher.card if self._shares_embeddings else self.card).multi_label:
            divergence = F.binary_cross_entropy_with_logits(logits, wanted_logits.sigmoid(), reduction="sum")
        else:
            divergence = F.kl_div(logits.log_softmax(1), wanted_logits.softmax(1), reduction="sum")
        losses = {"logits": _TEMPERATURE**2 * divergence / len(images)}
        if self._shares_embeddings:  # They say far more about an image than a few logits do.
            error = F.mse_loss(embeddings, wanted) / wanted.square().mean().clamp(min=1e-6)
            losses["embedding"] = _EMBEDDING_WEIGHT * error
        return losses

    def _teacher_square(self, teacher: Graph) -> Square:
        """Framed as the student's images are."""
        ours, theirs, backbone = self.card.resize, teacher.card.resize, teacher.network.backbone
        assert isinstance(ours, Square)
        assert isinstance(theirs, Square)
        steps = round(_TEACHER_SHARE_OF_THE_SIDE * min(theirs.size, ours.size) / backbone.size_multiple)
        size = backbone.fixed_size or max(32, steps * backbone.size_multiple)
        return replace(ours, size=size, short_side=size * ours.short_side // ours.size)


def _at_its_size(images: Tensor, card: Card) -> Tensor:
    assert isinstance(card.resize, Square)
    if images.shape[-1] == card.resize.size:
        return images
    return F.interpolate(images, card.resize.size, mode="bilinear", antialias=True)
