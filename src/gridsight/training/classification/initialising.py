"""The starting values of a classifier's layers, before any trained weights are copied in."""

import statistics

import torch
from torch import nn

from gridsight.core.card import Normalisation
from gridsight.training.recipes.settings import ClassifierRecipe

_USUAL_PIXEL_DEVIATION = 0.25


def initialise(network: nn.Module, recipe: ClassifierRecipe, normalisation: Normalisation) -> None:
    """`network` comes with He's initialisation and zero biases."""
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    if recipe.initialisation != "he":
        for layer in layers:
            if recipe.initialisation == "glorot":
                nn.init.xavier_uniform_(layer.weight)
            else:
                nn.init.normal_(layer.weight, std=recipe.deviation)
    elif not any(isinstance(layer, nn.BatchNorm2d) for layer in network.modules()):
        # He's rule keeps the scale of its input, and VGG's is about 60. All layers share the correction:
        # in the first alone, it would make that layer's updates thousands of times too large for it.
        input_scale = max(1, _USUAL_PIXEL_DEVIATION / statistics.mean(normalisation.std))
        with torch.no_grad():
            for layer in layers:
                layer.weight.mul_(input_scale ** (-1 / len(layers)))
