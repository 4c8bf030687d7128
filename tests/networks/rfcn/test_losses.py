import math

import pytest
import torch
from torch.nn import functional as F
from torchvision.models.detection._utils import BoxCoder, Matcher
from torchvision.models.detection.rpn import RegionProposalNetwork
from torchvision.ops import box_iou

from gridsight import GridsightError
from gridsight.core.detector import FAST_LOSS, DetectorLoss, DetectorSettings
from gridsight.networks import build
from gridsight.networks.rfcn.losses import (
    match_by_alignment,
    match_by_overlap,
    proposal_losses,
    region_losses,
)
from gridsight.networks.rfcn.model import Votes
from gridsight.networks.rfcn.targets import Objects

BOXES = torch.tensor([[10.0, 20, 60, 70], [70, 30, 110, 100]])


def objects(wanted=(True, True), ignored=(False, False)):
    return Objects(BOXES[None], torch.tensor([[1, 0]]), torch.tensor([wanted]), torch.tensor([ignored]))


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return build("rfcn_resnet18", 2, detector=DetectorSettings(width=16, anchors=((48, 48), (40, 72))))


@pytest.fixture
def maps(network):
    torch.manual_seed(0)
    return network.shared_maps(torch.randn(1, 3, 128, 160))


def test_overlap_matching_is_torchvisions_on_anchors_inside_the_image(maps):
    anchors = maps.anchor_scores.anchors
    inside = (anchors[:, :2] >= 0).all(1) & (anchors[:, 2] <= 160) & (anchors[:, 3] <= 128)
    expected = Matcher(0.7, 0.3, allow_low_quality_matches=True)(box_iou(BOXES, anchors[inside]))
    slots, objectness, weights = (values[0] for values in match_by_overlap(anchors, objects(), (128, 160)))
    assert not weights[~inside].any()
    assert (objectness[inside] == 1).equal(expected >= 0)
    assert (weights[inside] > 0).equal(expected != Matcher.BETWEEN_THRESHOLDS)
    assert slots[inside][expected >= 0].equal(expected[expected >= 0])


def test_the_papers_proposals_and_their_losses_are_torchvisions(network, maps):
    """With fewer than 256 anchors, so that sampling takes them all."""
    counts = ({"training": count} for count in (6000, 300))
    theirs = RegionProposalNetwork(None, None, 0.7, 0.3, 256, 0.5, *counts, 0.7)
    anchors, logits, deltas = (values.detach() for values in maps.anchor_scores)
    regions = theirs.box_coder.decode_single(deltas[0], anchors)[None]
    (expected,), _ = theirs.filter_proposals(regions, logits, [(128, 160)], [len(anchors)])
    proposals, objectness = network.propose(maps, 300)
    torch.testing.assert_close(proposals[objectness > 0], expected)

    inside = (anchors[:, :2] >= 0).all(1) & (anchors[:, 2] <= 160) & (anchors[:, 3] <= 128)
    labels, matched = theirs.assign_targets_to_anchors([anchors[inside]], [{"boxes": BOXES}])
    targets = theirs.box_coder.encode(matched, [anchors[inside]])
    losses = proposal_losses(maps.anchor_scores, objects(), (128, 160), DetectorLoss())
    torch.testing.assert_close(
        tuple(losses.values()), theirs.compute_loss(logits[0, inside], deltas[0, inside], labels, targets)
    )


def test_aligned_matching_gives_each_object_cells_within_it(maps):
    slots, objectness, _ = (values[0] for values in match_by_alignment(maps.anchor_scores, objects()))
    anchors, owners = maps.anchor_scores.anchors[objectness > 0], slots[objectness > 0]
    centres = (anchors[:, :2] + anchors[:, 2:]) / 2
    assert set(owners.tolist()) == {0, 1}
    assert ((centres > BOXES[owners, :2]) & (centres < BOXES[owners, 2:])).all()


def test_an_ignored_object_is_neither_target_nor_background(maps):
    scores = maps.anchor_scores
    on_it = box_iou(scores.anchors, BOXES[1:])[:, 0] > 0.6
    hidden = objects(wanted=(True, False), ignored=(False, True))
    assert on_it.any()
    for matching in (
        match_by_alignment(scores, hidden),
        match_by_overlap(scores.anchors, hidden, (128, 160)),
    ):
        assert not matching.weights[0, on_it].any()


def test_mining_keeps_the_regions_with_the_highest_class_plus_box_loss(network, maps):
    proposals, objectness = network.propose(maps, 300)
    regions = torch.cat((proposals[objectness > 0], BOXES))
    logits, deltas = (values[0] for values in network.vote(maps, regions[None])[:2])
    overlap, nearest = box_iou(regions, BOXES).max(dim=1)
    labels = torch.where(overlap >= 0.5, torch.tensor([2, 1])[nearest], 0)
    weights = (10, 10, 5, 5)
    targets = BoxCoder(weights).encode_single(BOXES[nearest], regions)
    placing = F.smooth_l1_loss(deltas * torch.tensor(weights), targets, reduction="none").sum(1) * (
        labels > 0
    )
    expected = (F.cross_entropy(logits, labels, reduction="none") + placing).topk(8).values.mean()
    losses = region_losses(network, maps, objects(), DetectorLoss(examples=8))
    assert losses["box"] > 0
    torch.testing.assert_close(sum(losses.values()), expected)


@pytest.mark.parametrize("settings", [DetectorLoss(), DetectorLoss(mining=False), FAST_LOSS])
def test_a_batch_with_no_objects_is_all_background(settings, network, maps):
    empty = Objects(torch.zeros(1, 1, 4), torch.zeros(1, 1).long(), *torch.zeros(2, 1, 1).bool())
    losses = proposal_losses(maps.anchor_scores, empty, maps.image_size, settings)
    losses |= region_losses(network, maps, empty, settings)
    assert losses["box"] == losses["proposal_box"] == 0
    assert 0 < sum(losses.values()).item() < math.inf
    gradients = torch.autograd.grad(sum(losses.values()), list(network.parameters()))
    assert all(gradient.isfinite().all() for gradient in gradients)


def test_without_mining_a_quarter_are_objects_and_the_background_overlaps_one(network, maps, monkeypatch):
    regions, logits = [], torch.zeros(1, 302, 3, requires_grad=True)
    monkeypatch.setattr(network, "vote", lambda _, given: regions.append(given) or Votes(logits, 0 * given))
    region_losses(network, maps, objects(), DetectorLoss(mining=False, examples=8))["class"].backward()
    overlaps = box_iou(regions[0][0, logits.grad[0].any(1)], BOXES).amax(1)
    assert ((overlaps >= 0.5).sum(), ((overlaps >= 0.1) & (overlaps < 0.5)).sum()) == (2, 6)


def test_a_class_that_was_not_looked_for_is_not_pushed_down(network, maps, monkeypatch):
    logits = torch.zeros(1, 302, 3, requires_grad=True)
    monkeypatch.setattr(network, "vote", lambda _, given: Votes(logits, 0 * given))
    nothing = objects(wanted=(False, False))._replace(labelled=torch.tensor([[True, False]]))
    region_losses(network, maps, nothing, DetectorLoss())["class"].backward()
    background, labelled, unlabelled = logits.grad.sum((0, 1))
    assert labelled > 0 > background == unlabelled


def test_losses_take_torchvisions_targets(network):
    torch.manual_seed(0)
    images, settings = torch.randn(2, 3, 128, 160), FAST_LOSS
    crowded = {"boxes": BOXES, "labels": torch.tensor([1, 0]), "iscrowd": torch.tensor([0, 1])}
    losses = network.losses(
        images, [crowded, {"boxes": torch.zeros(0, 4), "labels": torch.zeros(0)}], settings
    )
    padded = Objects(
        torch.stack((BOXES, 0 * BOXES)),
        torch.tensor([[1, 0], [0, 0]]),
        torch.tensor([[True, False], [False, False]]),
        torch.tensor([[False, True], [False, False]]),
    )
    maps = network.shared_maps(images)
    expected = proposal_losses(maps.anchor_scores, padded, (128, 160), settings)
    torch.testing.assert_close(losses, expected | region_losses(network, maps, padded, settings))


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ([], "give one each"),
        ([{"boxes": BOXES, "labels": torch.tensor([1, 2])}], "subtract 1"),
        ([{"boxes": BOXES, "labels": torch.tensor([1])}], "one per label"),
        ([{"boxes": torch.tensor([[50, 50, 20, 20]]), "labels": torch.tensor([1])}], "x1, y1, x2, y2"),
    ],
)
def test_wrong_targets_are_named(network, targets, message):
    with pytest.raises(GridsightError, match=message):
        network.losses(torch.zeros(1, 3, 64, 64), targets)
