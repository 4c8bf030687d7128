"""A class activation map: which parts of a photo a classifier's prediction comes from."""

import numpy as np
import torch
from matplotlib import colormaps
from PIL import Image

from gridsight.artifacts.graph import Graph
from gridsight.core.arrays import Floats, Pixels
from gridsight.core.drawing import captioned
from gridsight.core.images import ImageSource
from gridsight.core.resize import LONGEST_WHOLE_ASPECT, Square
from gridsight.networks import Classifier

_SHOWN_SHORT_SIDE = 512
_STRONGEST_TINT = 0.65


def class_activation(graph: Graph, pixels: Pixels, label: int) -> Floats:
    """(h, w) each cell's part of the class's logit: the last maps times the logit's gradient, summed.

    With average pooling this is Zhou et al.'s map. It also holds for other heads, such as VGG's.
    """
    network = graph.network
    assert isinstance(network, Classifier)
    images = graph.normalise(torch.tensor(pixels, device=graph.normalise.mean.device)[None])
    with torch.enable_grad():
        features, embedding = network.embed_with_evidence(images)
        (gradient,) = torch.autograd.grad(network.output(embedding)[0, label], features)
    return network.backbone.as_maps(gradient * features.detach(), images).sum(1)[0].cpu().numpy()


def draw_activation(graph: Graph, source: ImageSource, label: int, score: float) -> Image.Image:
    """The whole image, and beside it a copy that glows where the evidence for the class is."""
    resize = graph.card.resize
    assert isinstance(resize, Square)
    sides = resize.short_side, max(resize.short_side, _SHOWN_SHORT_SIDE)
    decoded = resize.decode(source, short_side=sides[1])
    if graph.network.backbone.fixed_size:  # It can be shown only its usual crop.
        extents = [side * resize.size // resize.short_side for side in sides]
    else:
        extents = [LONGEST_WHOLE_ASPECT * side for side in sides]
    seen, shown = (
        resize.centre(decoded, side, (most, most)) for side, most in zip(sides, extents, strict=True)
    )
    evidence = class_activation(graph, seen, label).clip(0)
    smooth = Image.fromarray(evidence / max(evidence.max(), 1e-12)).resize(
        shown.shape[1::-1], Image.Resampling.BICUBIC
    )
    heat = np.asarray(smooth).clip(0, 1)
    colours = 255 * colormaps["inferno"](heat)[..., :3]
    grey = np.asarray(Image.fromarray(shown).convert("L"))[..., None]
    # In grey, so that the photo's own colours cannot pass for evidence.
    tinted = (1 - _STRONGEST_TINT) * grey + _STRONGEST_TINT * colours
    pair = Image.fromarray(
        np.concatenate([shown, tinted.astype(np.uint8)], axis=int(shown.shape[1] < 2 * len(shown)))
    )
    return captioned(pair, [graph.card.names[label]], np.array([score], np.float32))
