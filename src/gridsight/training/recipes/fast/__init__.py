"""gridsight's own recipe: the most accuracy per minute, fitted to the data and the starting weights."""

from gridsight.training.recipes.fast.classifier import CLASSIFIER, fast_classifier, for_backbone
from gridsight.training.recipes.fast.detector import DETECTOR, fast_detector
from gridsight.training.recipes.settings import Recipe
from gridsight.training.recipes.situation import Situation

__all__ = ["CLASSIFIER", "DETECTOR", "fast", "for_backbone"]


def fast(situation: Situation) -> Recipe:
    detects = situation.data.dataset.task == "detection"
    return fast_detector(situation) if detects else fast_classifier(situation)
