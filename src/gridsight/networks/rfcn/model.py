"""The detector. Training calls its three steps one by one; `forward` chains them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gridsight.core.detector import FAST_LOSS, DetectorLoss, DetectorSettings
from gridsight.networks.backbone import Backbone
from gridsight.networks.layers import fresh_conv
from gridsight.networks.rfcn import boxes
from gridsight.networks.rfcn.losses import joint_losses
from gridsight.networks.rfcn.necks import NECKS
from gridsight.networks.rfcn.nms import suppress, take
from gridsight.networks.rfcn.pooling import pool_and_vote, pool_bins, vote_on_bins
from gridsight.networks.rfcn.proposals import AnchorScores, ProposalNetwork
from gridsight.networks.rfcn.targets import Objects

_EDGE_SCALE = 3.0
"""A vote is a mean over the bins, most of which say nothing of one edge, so its logits are sharpened."""
_SMALLEST_PROPOSAL = 2.0
_LOWEST_SCORE = 1e-3
_FINAL_CANDIDATES_PER_DETECTION = 5


class SharedMaps(NamedTuple):
    """All that is computed once per image. No learned layer comes after it."""

    anchor_scores: AnchorScores
    region_maps: Tensor
    """(N, D * k * k, h, w): the score maps, background first, then the box maps.

    A network that `pools_first` keeps the (N, width, h, w) features of which those are a 1x1 convolution.
    """
    image_size: tuple[int, int]
    """Height and width in pixels."""


class Votes(NamedTuple):
    """What the shared maps say of each of (N, R) regions."""

    logits: Tensor
    """(N, R, classes + 1), background first."""
    deltas: Tensor
    """(N, R, 4) from each region to its object."""
    edges: Tensor | None = None
    """(N, R, 4, edge_bins) the logits of each edge's offset, if the deltas come from those."""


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
        self.neck = NECKS[settings.neck](backbone, settings)
        self.proposer = ProposalNetwork(self.neck.proposal_channels, self.neck.proposal_strides, settings)
        self.score_maps = fresh_conv(settings.width, (classes + 1) * settings.bins**2, settings.kernel)
        box_outputs = 4 * (settings.edge_bins or 1)
        self.box_maps = fresh_conv(settings.width, box_outputs * settings.bins**2, settings.kernel)
        # Pooling's first product is `width` channels wide one way, and `bins` times the outputs the other.
        outputs = classes + 1 + box_outputs
        self.pools_first = settings.kernel == 1 and outputs * settings.bins > settings.width

    def forward(self, images: Tensor) -> Detected:
        """Detect objects in normalised (N, 3, H, W) images."""
        return self.detect(self.shared_maps(images))

    def forward_with_features(self, images: Tensor) -> tuple[Tensor, ...]:
        """The fields of `Detected`, then the (N, width) means of the backbone's last maps."""
        stages = self.backbone_maps(images)
        return *self.detect(self.shared_maps(images, stages=stages)), stages[-1].mean((2, 3))

    def losses(
        self, images: Tensor, targets: Sequence[Mapping[str, Tensor]], settings: DetectorLoss | None = None
    ) -> dict[str, Tensor]:
        """Named scalars, whose sum is the loss of joint training, for normalised (N, 3, H, W) images.

        Each image's target has (G, 4) `boxes`, as corners in its pixels, and (G,) zero-based `labels`. It may
        mark crowds with (G,) `iscrowd`. The paper's neck has the paper's losses, and the others `fast`'s.
        """
        settings = settings or (DetectorLoss() if self.settings.neck == "dilated" else FAST_LOSS)
        objects = Objects.from_targets(targets, images, self.classes)
        return joint_losses(self, self.shared_maps(images), objects, settings)

    def detect(self, maps: SharedMaps) -> Detected:
        regions, objectness = self.propose(maps, self.settings.proposals)
        votes = []
        for _ in range(self.settings.passes):
            logits, deltas, _ = self.vote(maps, regions)
            regions = boxes.clip(boxes.decode(deltas, regions), *maps.image_size)
            votes.append(logits)
        scores = torch.stack(votes).mean(0).softmax(-1)[..., 1:] * (objectness > 0)[..., None]
        if weight := self.settings.objectness_weight:
            scores = scores ** (1 - weight) * objectness[..., None] ** weight
        return self._best_per_class(regions, scores)

    def backbone_maps(self, images: Tensor) -> list[Tensor]:
        """What the neck reads of the backbone."""
        return self.neck.read(self.backbone, images)

    def shared_maps(
        self, images: Tensor, anchor_scores: AnchorScores | None = None, stages: list[Tensor] | None = None
    ) -> SharedMaps:
        """`anchor_scores` are another network's, to stand in for its own. `stages` are `backbone_maps`."""
        stages = stages or self.backbone_maps(images)
        levels = self.neck.for_proposals(stages, images)
        maps = self.neck.for_regions(stages, levels)
        if not self.pools_first:
            maps = torch.cat((self.score_maps(maps), self.box_maps(maps)), dim=1)
        return SharedMaps(anchor_scores or self.proposer(levels), maps, (images.shape[2], images.shape[3]))

    def score_anchors(self, images: Tensor, stages: list[Tensor] | None = None) -> AnchorScores:
        """The proposal network alone, without the layers that only regions need."""
        stages = stages or self.neck.read(self.backbone, images, self.neck.proposal_depth)
        return self.proposer(self.neck.for_proposals(stages, images))

    def propose(self, maps: SharedMaps, count: int) -> tuple[Tensor, Tensor]:
        """(N, count, 4) regions and their (N, count) objectness, 0 for padding. They carry no gradient."""
        anchors, logits, deltas = maps.anchor_scores
        regions = boxes.clip(boxes.decode(deltas.detach(), anchors), *maps.image_size)
        _, sizes = boxes.centres_and_sizes(regions)
        objectness = logits.detach().sigmoid() * (sizes.amin(-1) >= _SMALLEST_PROPOSAL)
        candidates = count * self.settings.candidates_per_proposal
        kept = suppress(regions, objectness, self.settings.proposal_nms, 0.0, candidates, count)
        return take(regions, objectness, kept)

    def vote(self, maps: SharedMaps, regions: Tensor) -> Votes:
        """Pool (N, R, 4) regions from the position-sensitive maps."""
        settings = self.settings
        pooled = boxes.enlarge(regions, settings.context)
        grid = settings.bins, self.neck.region_stride, settings.coverage
        if self.pools_first:
            bins = pool_bins(maps.region_maps, pooled, *grid)
            logits, moves = (vote_on_bins(layer, *bins).float() for layer in (self.score_maps, self.box_maps))
        else:
            votes = pool_and_vote(maps.region_maps, pooled, *grid).float()
            logits, moves = votes[..., : self.classes + 1], votes[..., self.classes + 1 :]
        if not settings.edge_bins:
            return Votes(logits, moves * boxes.constant(boxes.DELTA_SCALE, moves.device))
        edges = _EDGE_SCALE * moves.unflatten(-1, (4, settings.edge_bins))
        return Votes(logits, boxes.encode(boxes.decode_edges(edges.softmax(-1), regions), regions), edges)

    def pretrained_parts(self) -> list[nn.Module]:
        """Those that published weights fill."""
        return [self.backbone]

    def hidden_parts(self) -> list[nn.Module]:
        """Those that neither read pixels nor give scores or boxes."""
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
