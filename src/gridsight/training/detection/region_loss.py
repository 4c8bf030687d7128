"""The loss on regions: cross-entropy plus a box loss, on hard examples or on a random sample."""

import torch
from torch import Tensor

from gridsight.networks.rfcn import RFCN
from gridsight.networks.rfcn.boxes import constant
from gridsight.networks.rfcn.model import DELTA_SCALE, SharedMaps
from gridsight.training.detection.targets import Objects, box_loss, highest, sample
from gridsight.training.recipes.settings import DetectorLoss

_FOREGROUND_IOU = 0.5
_SAMPLED_BACKGROUND_IOU = 0.1
"""Without mining, background must overlap an object by this much, which keeps it from being too easy."""
_NAMEABLE_IOU = 0.4
_GRADED_IOUS = (0.35, 0.75)
"""Between these, a graded label passes from background to the object's class."""


def region_losses(
    network: RFCN, maps: SharedMaps, objects: Objects, settings: DetectorLoss
) -> dict[str, Tensor]:
    proposals, objectness = network.propose(maps, settings.proposals)
    # The true boxes are regions too, so that there is foreground to learn from at the first step.
    regions = torch.cat((proposals, objects.boxes), dim=1)
    real = torch.cat((objectness > 0, objects.wanted), dim=1)
    overlap, slots = objects.overlaps(regions).max(dim=1)
    foreground = overlap >= _FOREGROUND_IOU
    real &= foreground | ~objects.hides(regions)
    low, high = _GRADED_IOUS
    certainty = ((overlap - low) / (high - low)).clamp(0, 1) if settings.graded_labels else foreground.float()

    # Scoring a region is nearly free, so all are scored once and the easy ones' losses are then dropped.
    logits, deltas = network.vote(maps, regions)
    labels = objects.labels.gather(1, slots)[..., None]
    log_scores = logits.log_softmax(-1)
    surprise = -(certainty * log_scores.gather(2, labels + 1)[..., 0] + (1 - certainty) * log_scores[..., 0])
    unit = constant(DELTA_SCALE, deltas.device)
    placement = box_loss(settings.box_loss, deltas, regions, objects.boxes_at(slots), unit=unit) * foreground
    if settings.mining:
        chosen = highest((surprise + placement).detach() * real, settings.examples)
    else:
        background = real & ~foreground & (overlap >= _SAMPLED_BACKGROUND_IOU)
        chosen = sample(real & foreground, background, settings.examples, positive_share=1 / 4)
    losses = {"class": _mean(surprise, chosen), "box": settings.box_weight * _mean(placement, chosen)}
    if settings.naming_weight:
        # Most hard examples are about object against background. This asks only which object, of all of them.
        naming = -logits[..., 1:].log_softmax(-1).gather(2, labels)[..., 0]
        losses["naming"] = settings.naming_weight * _mean(naming, real & (overlap > _NAMEABLE_IOU))
    return losses


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)
