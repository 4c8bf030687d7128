"""Which backbone a detector gets, and at which input size, from a trial on the data and from the budget."""

import logging
import time
from collections.abc import Sequence

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor
from torch.nn import functional as F

from gridsight.artifacts.bare_weights import DETR
from gridsight.artifacts.graph import Graph
from gridsight.core.model_names import DINOV2
from gridsight.core.resize import WholeImage
from gridsight.data import Split
from gridsight.data.background import is_background
from gridsight.networks.rfcn import boxes
from gridsight.networks.rfcn.necks import PyramidNeck, TransformerNeck, is_transformer
from gridsight.networks.rfcn.targets import Objects
from gridsight.training import probes
from gridsight.training.budget import PROBING_SHARE
from gridsight.training.pretrained import load_if_available
from gridsight.training.recipes.detector import DETECTOR, TRANSFORMER, DetectorRecipe
from gridsight.training.recipes.schema import Context
from gridsight.training.sampling import MicroBatch
from gridsight.training.tasks.detection_crops import Cropper, stack_scenes

log = logging.getLogger("gridsight")

_LIGHT = "rfcn_timm/mobilenetv4_conv_small.e2400_r224_in1k"
_RESNET18, _RESNET50 = "resnet18", "rfcn_resnet50"
_MINUTES_FOR_DINOV2, _MINUTES_FOR_RESNET50 = 2, 8
"""On a CPU with bf16. Steps in float32 take about twice as long."""
_LARGEST_SIDE_FOR_DINOV2 = 576
"""Objects that need more are too small for its patches, and attention's cost grows with the area squared."""
_LEAD_FOR_DINOV2 = 0.06
"""In probe score. It stays as it is, while a ResNet goes on to learn from the data."""
_PROBED_STEPS, _FEWEST_PROBED_STEPS = 16, 6
_CELL = TransformerNeck.STRIDE
_NARROWEST_PEAK = 6.0
"""In pixels, so that the smallest object still shows in the nearest cell."""

_SMALL_AND_LARGE_PERCENTILES = (15, 85)
_SMALL_OBJECT_PIXELS = 24
"""Three cells at stride 8: enough to be found."""
_LARGE_OBJECT_PIXELS = 80
"""Where all objects are small, a crop has room for this much detail, which tells similar classes apart."""
_SHORT_SIDES = (224, 1024)
_SHORTEST_SIDE_FOR_TRANSFORMERS = 352
_MOST_ENLARGEMENT = 2


def choose_model(context: Context, model: str | None, weights: str | None) -> tuple[str | None, str | None]:
    """The user's `--model` and `--weights`, filled in where they left the choice open."""
    if context.overrides.base != "fast" or weights not in (None, "none"):
        return model, weights
    if model is None and context.prefer == "speed":
        return _LIGHT.partition(".")[0] if weights else _LIGHT, weights
    if weights:
        return model, weights
    model = model or _most_accurate(context)
    return model, DETR if model == _RESNET50 else None


def choose_resize(split: Split, recipe: DetectorRecipe) -> WholeImage:
    """The smallest input that shows the objects well enough, unless the recipe sets a size."""
    neck = recipe.detector.neck
    floor = _SHORTEST_SIDE_FOR_TRANSFORMERS if neck == "transformer" else 0
    short_side = recipe.size or max(_short_side_for(split), floor)
    long_side = min(round(recipe.longest_aspect * short_side), 8192)
    # Only a pyramid has maps that must line up.
    return WholeImage(short_side, long_side, multiple=1 if neck == "dilated" else 32)


def _most_accurate(context: Context) -> str | None:
    """None for the default, ResNet-18."""
    if context.hardware.device.type == "cuda":
        return _RESNET50
    minutes = (context.minutes or 0) / (1 if context.hardware.bf16 else 2)
    if (context.minutes is None or minutes >= _MINUTES_FOR_DINOV2) and _suits_dinov2(context):
        return DINOV2
    return _RESNET50 if minutes >= _MINUTES_FOR_RESNET50 else None


def _suits_dinov2(context: Context) -> bool:
    split, recipe = (
        context.data.train,
        replace(DETECTOR, detector=TRANSFORMER, size=context.setting("size", None)),
    )
    resize = choose_resize(split.subset(np.flatnonzero(~is_background(split))), recipe)
    if key := context.network_setting:
        log.info("Training a ResNet, since %s depends on the network. --model names another", key)
        return False
    if resize.short_side > _LARGEST_SIDE_FOR_DINOV2:
        log.info("Chose a ResNet: DINOv2 is too slow at %d pixels. --model names another", resize.short_side)
        return False
    dinov2 = load_if_available(DINOV2)
    if dinov2 is None or (resnet := load_if_available(_RESNET18)) is None:
        return dinov2 is not None
    cropper = Cropper(split, replace(resize, intensity_range=context.data.intensity_range()), recipe)
    (frozen, trainable), crops = _probe_scores((dinov2, resnet), cropper, context)
    log.info(
        "Probe scores on %d training crops, from 0 to 1: %s %.2f, %s %.2f",
        *(crops, DINOV2, frozen, _RESNET18, trainable),
    )
    if leads := frozen >= trainable + _LEAD_FOR_DINOV2:
        log.info("Chose %s: its features find these objects best. --prefer speed predicts faster", DINOV2)
    else:
        log.info("Chose a ResNet: DINOv2 has no clear lead, and cannot adapt. --model names another")
    return leads


@torch.no_grad()
def _probe_scores(graphs: Sequence[Graph], cropper: Cropper, context: Context) -> tuple[list[float], int]:
    """How well each network's maps show where objects are, and of which class; and on how many crops."""
    hardware, until = context.hardware, context.deadline.after(PROBING_SHARE)
    features: list[list[Tensor]] = [[] for _ in graphs]
    peaks, images, crops = [], [], 0
    classes = len(context.data.dataset.classes)
    for graph in graphs:
        hardware.place(graph).eval()
    for step in range(_PROBED_STEPS):
        if step >= _FEWEST_PROBED_STEPS and time.monotonic() > until:
            break
        pixels, objects = stack_scenes(scenes := cropper.draw(context.seed, step, MicroBatch()))
        grid = pixels.shape[1] // _CELL, pixels.shape[2] // _CELL
        for graph, parts in zip(graphs, features, strict=True):
            with hardware.autocast():
                parts.append(_cell_features(graph, pixels.to(hardware.device), grid))
        peaks.append(heatmaps(objects, classes, grid).flatten(0, 2))
        images.append(torch.tensor([scene.image for scene in scenes]).repeat_interleave(grid[0] * grid[1]))
        crops += len(scenes)
    by_class, groups = torch.cat(peaks), torch.cat(images)
    # Among many classes few are seen twice, so where any object lies counts as much as which it is.
    targets = by_class[:, by_class.any(0)], by_class.amax(1, keepdim=True)
    return [
        float(probes.held_out_scores(torch.cat(parts), targets, groups).mean()) for parts in features
    ], crops


def _cell_features(graph: Graph, pixels: Tensor, grid: tuple[int, int]) -> Tensor:
    """(N * h * w, C): the last maps that a neck would read, each brought to the grid and to unit length."""
    backbone, images = graph.network.backbone, graph.normalise(pixels)
    if is_transformer(backbone):
        stages = TransformerNeck.read(backbone, images)[-2:]
    else:
        stages = PyramidNeck.read(backbone, images)[-PyramidNeck.LEVELS :]
    cells = [F.normalize(F.interpolate(maps.float().cpu(), grid, mode="area")) for maps in stages]
    return torch.cat(cells, dim=1).permute(0, 2, 3, 1).flatten(0, 2)


def heatmaps(objects: Objects, classes: int, grid: tuple[int, int]) -> Tensor:
    """(N, h, w, classes): as in CenterNet, a Gaussian of height 1 at each object's centre."""
    ys, xs = ((torch.arange(cells) + 0.5) * _CELL for cells in grid)
    cells = torch.stack(torch.meshgrid(xs, ys, indexing="xy"), dim=-1)[:, :, None]
    centres, sizes = boxes.centres_and_sizes(objects.boxes[:, None, None])
    distances = (cells - centres) / (sizes / 4).clamp(min=_NARROWEST_PEAK)
    peaks = (-distances.square().sum(-1) / 2).exp() * objects.wanted[:, None, None]
    labels = objects.labels[:, None, None].expand_as(peaks)
    return peaks.new_zeros((*peaks.shape[:3], classes)).scatter_reduce_(-1, labels, peaks, "amax")


def _short_side_for(split: Split) -> int:
    short_sides = split.sizes.min(axis=1)
    sides = (split.box_sides() / short_sides[split.owners()])[~split.ignored]
    # Each class weighs the same, as it does in the score.
    labels = split.labels[~split.ignored]
    weights = 1 / np.bincount(labels)[labels]
    small, large = np.percentile(sides, _SMALL_AND_LARGE_PERCENTILES, weights=weights, method="inverted_cdf")
    native = np.median(short_sides)
    wanted = max(
        min(_SMALL_OBJECT_PIXELS / small, _MOST_ENLARGEMENT * native),
        min(_LARGE_OBJECT_PIXELS / large, native),
    )
    return 32 * round(float(np.clip(wanted, *_SHORT_SIDES)) / 32)
