"""R-FCN's losses: the proposal network's on anchors, and the detector's on regions."""

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from gridsight.core.detector import DetectorLoss
from gridsight.networks.rfcn import boxes
from gridsight.networks.rfcn.proposals import AnchorScores
from gridsight.networks.rfcn.targets import Objects

if TYPE_CHECKING:
    from gridsight.networks.rfcn.model import RFCN, SharedMaps

_POSITIVE_IOU, _NEGATIVE_IOU = 0.7, 0.3
_SAMPLED_ANCHORS = 256
_ANCHORS_PER_OBJECT = 13
_SMALLEST_REACH = 6.0
"""Pixels from an object's centre within which a cell may be matched to it, however small the object is."""
_FOREGROUND_IOU = 0.5
_SAMPLED_BACKGROUND_IOU = 0.1
"""Without mining, background must overlap an object by this much, which keeps it from being too easy."""
_NAMEABLE_IOU = 0.4
_GRADED_IOUS = (0.35, 0.75)
"""Between these, a graded label passes from background to the object's class."""
_SUSPECTS, _SUSPECT_SCORE = 16, 0.3
"""In an image, at most this many regions, scoring this much, are taken for objects that nobody labelled."""


def joint_losses(
    network: "RFCN", maps: "SharedMaps", objects: Objects, settings: DetectorLoss
) -> dict[str, Tensor]:
    """Both stages' losses, with no gradient through the proposals' corners."""
    anchor_targets = objects if objects.labelled is None else _with_suspects(network, maps, objects, settings)
    return {
        **proposal_losses(maps.anchor_scores, anchor_targets, maps.image_size, settings),
        **region_losses(network, maps, objects, settings),
    }


@torch.no_grad()
def _with_suspects(network: "RFCN", maps: "SharedMaps", objects: Objects, settings: DetectorLoss) -> Objects:
    """Objectness knows no classes, so it is spared what looks like a class that was not labelled there."""
    assert objects.labelled is not None
    regions, _ = network.propose(maps, settings.proposals)
    scores = network.vote(maps, regions).logits.softmax(-1)[..., 1:]
    suspicion, rows = (scores * ~objects.labelled[:, None]).sum(-1).topk(min(_SUSPECTS, settings.proposals))
    return objects.ignoring(boxes.gather(regions, rows), suspicion > _SUSPECT_SCORE)


def box_loss(
    kind: str, deltas: Tensor, references: Tensor, truth: Tensor, *, unit: Tensor | float = 1, beta: float = 1
) -> Tensor:
    """The loss of each (..., 4) row of `deltas` from `references`. `unit` and `beta` shape smooth L1."""
    if kind == "giou":
        return 1 - boxes.generalised_iou(boxes.decode(deltas, references), truth)
    wanted = boxes.encode(truth, references)
    return F.smooth_l1_loss(deltas / unit, wanted / unit, reduction="none", beta=beta).sum(-1)


def highest(values: Tensor, count: int) -> Tensor:
    """A mask of the `count` highest values along the last axis, leaving out any that are not above 0."""
    top = values.topk(min(count, values.shape[-1]), sorted=False).indices
    return torch.zeros_like(values, dtype=torch.bool).scatter_(-1, top, True) & (values > 0)


def sample(positive: Tensor, negative: Tensor, count: int, positive_share: float) -> Tensor:
    """A mask of `count` chosen at random along the last axis, with at most that share of them positive."""
    lots = 1 + torch.rand(positive.shape, device=positive.device)
    positive = highest(lots * positive, max(1, int(count * positive_share)))
    return highest(lots * negative + 3 * positive, count)


class Matching(NamedTuple):
    """For each of (N, A) anchors."""

    slots: Tensor
    """The object that it is matched to."""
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


def region_losses(
    network: "RFCN", maps: "SharedMaps", objects: Objects, settings: DetectorLoss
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
    logits, deltas, edges = network.vote(maps, regions)
    labels, truth = objects.labels.gather(1, slots)[..., None], objects.boxes_at(slots)
    log_scores = logits.log_softmax(-1)
    log_background = log_scores[..., 0]
    if objects.labelled is not None:  # A region with no label may hold any class that was not looked for.
        excluded = F.pad(objects.labelled, (1, 0))[:, None]
        log_background = log_scores.masked_fill(excluded, -torch.inf).logsumexp(-1)
    cross_entropy = -(certainty * log_scores.gather(2, labels + 1)[..., 0] + (1 - certainty) * log_background)
    unit = boxes.constant(boxes.DELTA_SCALE, deltas.device)
    placement = box_loss(settings.box_loss, deltas, regions, truth, unit=unit) * foreground
    if settings.mining:
        chosen = highest((cross_entropy + placement).detach() * real, settings.examples)
    else:
        background = real & ~foreground & (overlap >= _SAMPLED_BACKGROUND_IOU)
        chosen = sample(real & foreground, background, settings.examples, positive_share=1 / 4)
    losses = {"class": _mean(cross_entropy, chosen), "box": settings.box_weight * _mean(placement, chosen)}
    if edges is not None:  # The distribution focal loss, from Generalized Focal Loss.
        wanted = boxes.encode_edges(truth, regions, edges.shape[-1])
        losses["edges"] = _mean(-(wanted * edges.log_softmax(-1)).sum(-1).mean(-1), real & foreground)
    if settings.naming_weight:
        # Most hard examples are about object against background. This asks only which object, of all of them.
        naming = -logits[..., 1:].log_softmax(-1).gather(2, labels)[..., 0]
        losses["naming"] = settings.naming_weight * _mean(naming, real & (overlap > _NAMEABLE_IOU))
    return losses


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)
