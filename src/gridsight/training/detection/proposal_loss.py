"""The proposal network's loss: which anchors answer for which objects, and how well they did."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from gridsight.networks.rfcn import boxes
from gridsight.networks.rfcn.proposals import AnchorScores
from gridsight.training.detection.targets import Objects, box_loss, highest, sample
from gridsight.training.recipes.settings import DetectorLoss

_POSITIVE_IOU, _NEGATIVE_IOU = 0.7, 0.3
_SAMPLED_ANCHORS = 256
_ANCHORS_PER_OBJECT = 13
_SMALLEST_REACH = 6.0
"""Pixels from an object's centre within which a cell may answer for it, however small the object is."""


class Matching(NamedTuple):
    """For each of (N, A) anchors."""

    slots: Tensor
    """The object that it answers for."""
    objectness: Tensor
    """Its target from 0 to 1, which also weights its box loss."""
    weights: Tensor
    """Its share of the objectness loss."""


def proposal_losses(
    scores: AnchorScores, objects: Objects, image_size: tuple[int, int], settings: DetectorLoss
) -> dict[str, Tensor]:
    with torch.no_grad():
        if settings.anchor_matching == "overlap":
            matching = match_by_overlap(scores.anchors, objects, image_size)
        else:
            matching = match_by_alignment(scores, objects)
    objectness = F.binary_cross_entropy_with_logits(scores.logits, matching.objectness, reduction="none")
    placement = box_loss(
        settings.box_loss, scores.deltas, scores.anchors, objects.boxes_at(matching.slots), beta=1 / 9
    )
    return {
        "objectness": settings.objectness_weight * (objectness * matching.weights).sum(),
        "proposal_box": settings.proposal_box_weight
        * (placement * matching.objectness * matching.weights).sum(),
    }


def match_by_overlap(anchors: Tensor, objects: Objects, image_size: tuple[int, int]) -> Matching:
    """Faster R-CNN's rule: IoU thresholds, then a random 256 anchors per image, at most half positive."""
    inside = (anchors == boxes.clip(anchors, *image_size)).all(-1)
    overlaps = objects.overlaps(anchors) * inside
    best, slots = overlaps.max(dim=1)
    closest_to_an_object = ((overlaps == overlaps.amax(dim=2, keepdim=True)) & (overlaps > 0)).any(dim=1)
    positive = (best >= _POSITIVE_IOU) | closest_to_an_object
    negative = (best < _NEGATIVE_IOU) & inside & ~positive & ~objects.hides(anchors)
    sampled = sample(positive, negative, _SAMPLED_ANCHORS, positive_share=1 / 2)
    return Matching(slots, positive.float(), sampled / sampled.sum().clamp(min=1))


def match_by_alignment(scores: AnchorScores, objects: Objects) -> Matching:
    """Each object takes the cells within it that already predict it best (task alignment, from TOOD).

    Their target is graded by the IoU that they reach, so objectness comes to rank boxes by their quality.
    """
    predicted = boxes.decode(scores.deltas, scores.anchors)
    overlaps = objects.overlaps(predicted)
    cells, _ = boxes.centres_and_sizes(scores.anchors)
    centres, sizes = boxes.centres_and_sizes(objects.boxes[:, :, None])
    reach = (sizes / 2).clamp(min=_SMALLEST_REACH)
    within = ((cells[:, 0] - centres[..., 0]).abs() < reach[..., 0]) & (
        (cells[:, 1] - centres[..., 1]).abs() < reach[..., 1]
    )
    alignment = scores.logits.sigmoid()[:, None] ** 0.5 * overlaps**6 * within
    chosen = highest(alignment, _ANCHORS_PER_OBJECT)
    # An anchor that several objects chose goes to the one that it overlaps most.
    best, slots = (overlaps * chosen).max(dim=1)
    chosen &= slots[:, None] == torch.arange(overlaps.shape[1], device=slots.device)[:, None]
    alignment, overlaps = alignment * chosen, overlaps * chosen
    graded = (
        alignment / alignment.amax(dim=2, keepdim=True).clamp(min=1e-30) * overlaps.amax(dim=2, keepdim=True)
    )
    objectness = graded.amax(dim=1)
    counted = (best > 0) | ~objects.hides(predicted)
    return Matching(slots, objectness, counted / objectness.sum().clamp(min=1))
