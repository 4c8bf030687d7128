"""The detector. Training calls its three steps one by one; `forward` chains them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gridsight.core.detector import DetectorSettings
from gridsight.networks.backbone import Backbone
from gridsight.networks.layers import fresh_conv
from gridsight.networks.rfcn import boxes
from gridsight.networks.rfcn.necks import DilatedNeck, PyramidNeck
from gridsight.networks.rfcn.nms import suppress, take
from gridsight.networks.rfcn.pooling import pool_and_vote
from gridsight.networks.rfcn.proposals import AnchorScores, ProposalNetwork

DELTA_SCALE = (0.1, 0.1, 0.2, 0.2)
"""The box maps are in these units, which gives their targets about unit variance."""

_SMALLEST_PROPOSAL = 2.0
_LOWEST_SCORE = 1e-3
_FINAL_CANDIDATES_PER_DETECTION = 5


class SharedMaps(NamedTuple):
    """All that is computed once per image. No learned layer comes after it."""

    anchor_scores: AnchorScores
    position_sensitive: Tensor
    """(N, (classes + 1 + 4) * k * k, h, w): the score maps, background first, then the box maps."""
    image_size: tuple[int, int]
    """Height and width in pixels."""


class Detected(NamedTuple):
    """A fixed number D of detections per image, best first. Rows that score 0 are padding."""

    boxes: Tensor
    """(N, D, 4) in pixels of the input."""
    scores: Tensor
    """(N, D)."""
    labels: Tensor
    """(N, D) zero-based classes."""


class RFCN(nn.Module):
    def __init__(self, backbone: Backbone, classes: int, settings: DetectorSettings) -> None:
        super().__init__()
        self.classes = classes
        self.settings = settings
        self.backbone = backbone
        self.neck = (DilatedNeck if settings.neck == "dilated" else PyramidNeck)(backbone, settings)
        self.proposer = ProposalNetwork(self.neck.proposal_channels, self.neck.proposal_strides, settings)
        self.score_maps = fresh_conv(settings.width, (classes + 1) * settings.bins**2, settings.kernel)
        self.box_maps = fresh_conv(settings.width, 4 * settings.bins**2, settings.kernel)

    def forward(self, images: Tensor) -> Detected:
        """Detect objects in normalised (N, 3, H, W) images."""
        return self.detect(self.shared_maps(images))

    def forward_with_features(self, images: Tensor) -> tuple[Tensor, ...]:
        """The fields of `Detected`, then the (N, width) means of the backbone's last maps."""
        stages = self.backbone(images)
        return *self.detect(self._maps_from(stages, images, None)), stages[-1].mean((2, 3))

    def detect(self, maps: SharedMaps) -> Detected:
        regions, objectness = self.propose(maps, self.settings.proposals)
        votes = []
        for _ in range(self.settings.passes):
            logits, deltas = self.vote(maps, regions)
            regions = boxes.clip(boxes.decode(deltas, regions), *maps.image_size)
            votes.append(logits)
        scores = torch.stack(votes).mean(0).softmax(-1)[..., 1:] * (objectness > 0)[..., None]
        if weight := self.settings.objectness_weight:
            scores = scores ** (1 - weight) * objectness[..., None] ** weight
        return self._best_per_class(regions, scores)

    def shared_maps(self, images: Tensor, anchor_scores: AnchorScores | None = None) -> SharedMaps:
        """`anchor_scores` are another network's, to stand in for this one's own."""
        return self._maps_from(self.backbone(images), images, anchor_scores)

    def _maps_from(
        self, stages: list[Tensor], images: Tensor, anchor_scores: AnchorScores | None
    ) -> SharedMaps:
        levels = self.neck.for_proposals(stages)
        features = self.neck.for_regions(stages, levels)
        maps = torch.cat((self.score_maps(features), self.box_maps(features)), dim=1)
        return SharedMaps(anchor_scores or self.proposer(levels), maps, (images.shape[2], images.shape[3]))

    def score_anchors(self, images: Tensor) -> AnchorScores:
        """The proposal network alone, without the layers that only regions need."""
        return self.proposer(self.neck.for_proposals(self.backbone(images, self.neck.proposal_depth)))

    def propose(self, maps: SharedMaps, count: int) -> tuple[Tensor, Tensor]:
        """(N, count, 4) regions and their (N, count) objectness, 0 for padding. They carry no gradient."""
        anchors, logits, deltas = maps.anchor_scores
        regions = boxes.clip(boxes.decode(deltas.detach(), anchors), *maps.image_size)
        _, sizes = boxes.centres_and_sizes(regions)
        objectness = logits.detach().sigmoid() * (sizes.amin(-1) >= _SMALLEST_PROPOSAL)
        candidates = count * self.settings.candidates_per_proposal
        kept = suppress(regions, objectness, self.settings.proposal_nms, 0.0, candidates, count)
        return take(regions, objectness, kept)

    def vote(self, maps: SharedMaps, regions: Tensor) -> tuple[Tensor, Tensor]:
        """For (N, R, 4) regions: (N, R, classes + 1) logits, background first, and (N, R, 4) box deltas."""
        settings = self.settings
        votes = pool_and_vote(
            maps.position_sensitive, regions, settings.bins, self.neck.region_stride, settings.coverage
        ).float()
        return votes[..., :-4], votes[..., -4:] * boxes.constant(DELTA_SCALE, votes.device)

    def pretrained_parts(self) -> list[nn.Module]:
        """Those that published weights fill."""
        return [self.backbone]

    def hidden_parts(self) -> list[nn.Module]:
        """Those that neither read pixels nor give the answer."""
        return [self.backbone.stages[1:], self.neck, self.proposer.hidden]

    def _best_per_class(self, regions: Tensor, scores: Tensor) -> Detected:
        """NMS within each class, over (N, R, 4) class-agnostic boxes and their (N, R, classes) scores."""
        count = self.settings.detections
        candidates = min(_FINAL_CANDIDATES_PER_DETECTION * count, scores.shape[1] * self.classes)
        scores, pairs = scores.flatten(1).topk(candidates)
        labels = pairs % self.classes
        regions = boxes.gather(regions, pairs // self.classes)
        # Each class is moved to a place of its own, so that one pass never compares two classes.
        apart = regions + labels[..., None] * (regions.amax((1, 2), keepdim=True) + 1)
        kept = suppress(apart, scores, self.settings.nms, _LOWEST_SCORE, candidates, count)
        return Detected(*take(regions, scores, kept), labels.gather(1, kept.clamp(min=0)))
