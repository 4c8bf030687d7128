"""The detection task."""

from collections.abc import Iterator, Sequence

from gridsight.artifacts.graph import Graph
from gridsight.artifacts.hardware import Hardware
from gridsight.core.arrays import Floats, Indices, Pixels
from gridsight.core.card import Card
from gridsight.core.resize import WholeImage
from gridsight.data import Split
from gridsight.networks import RFCN, Network
from gridsight.training.detection import phases
from gridsight.training.detection.crops import Cropper
from gridsight.training.detection.scenes import stack_scenes
from gridsight.training.detection.whole_images import WholeScenes
from gridsight.training.feeding.order import Part
from gridsight.training.feeding.tinting import Tints
from gridsight.training.recipes.settings import DetectorRecipe
from gridsight.training.task import Batch, Phase


class DetectionTask:
    headline = "ap"

    def __init__(self, card: Card, split: Split, recipe: DetectorRecipe, tints: Tints, seed: int) -> None:
        assert isinstance(card.resize, WholeImage)
        self.card, self.tints = card, tints
        self._recipe, self._seed = recipe, seed
        source = Cropper if recipe.augmentation.crop == "zoom" else WholeScenes
        self._scenes = source(split, card.resize, recipe)
        self.steps_per_epoch = self._scenes.steps_per_epoch

    def batch(self, step: int, part: Part) -> Batch:
        """Pixels, then the fields of `Objects`."""
        pixels, objects = stack_scenes(self._scenes.draw(self._seed, step, part))
        return pixels, *objects

    def unpack(self, batch: Batch) -> Iterator[tuple[Pixels, Indices, Floats]]:
        for pixels, boxes, labels, wanted, _ in zip(*(tensor.numpy() for tensor in batch), strict=True):
            yield pixels, labels[wanted], boxes[wanted]

    def prepare(self, graph: Graph, hardware: Hardware, deadline: float) -> bool:
        """Every new layer of a detector is learned by steps."""
        return True

    def phases(self, network: Network) -> Sequence[Phase]:
        assert isinstance(network, RFCN)
        plan = phases.joint if self._recipe.training == "joint" else phases.alternating
        return plan(network, self._recipe.loss)
