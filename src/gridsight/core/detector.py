"""An R-FCN described as plain data: all that is needed to build it again around its weights."""

from typing import Annotated, Literal

from msgspec import Meta

from gridsight.core.settings import Count, Fraction, Positive, Settings

Coverage = Literal["cells", "exact"]
LossWeight = Annotated[float, Meta(ge=0)]

DETECTOR_PREFIX = "rfcn_"
PRETRAINED_DETECTOR = "rfcn"
"""The name of the detector that comes with the package."""
MOST_REGIONS = 10_000


def paper_anchors(*scales: int) -> tuple[tuple[float, float], ...]:
    """Faster R-CNN's three shapes, which it rounds to whole pixels before it scales them."""
    shapes = ((23, 12), (16, 16), (11, 22))
    return tuple(
        (float(width * scale), float(height * scale)) for width, height in shapes for scale in scales
    )


class DetectorSettings(Settings, frozen=True, kw_only=True):
    """The shape of an R-FCN and how it picks its detections. The defaults are the paper's."""

    neck: Literal["dilated", "pyramid", "transformer"] = "dilated"
    """`dilated`: the last stage, kept at stride 16. `pyramid`: the last three, merged down to stride 8.
    `transformer`: a pyramid made from a vision transformer's blocks."""
    width: Annotated[int, Meta(ge=1, le=4096)] = 1024
    """Channels that the position-sensitive convolutions read."""
    bins: Annotated[int, Meta(ge=1, le=15)] = 7
    """k: a region is pooled in k by k bins."""
    context: Fraction = 0.0
    """How far the bins reach past each side of a region, as a share of its width or height."""
    edge_bins: Annotated[int, Meta(ge=0, le=64)] = 0
    """The box maps vote on a distribution over this many offsets for each edge; with 0, on R-CNN's deltas."""
    kernel: Literal[1, 3, 5] = 1
    """The side of the convolutions that make the position-sensitive maps."""
    coverage: Coverage = "cells"
    """`cells`: a bin averages every cell that it touches, as in Caffe. `exact`: weighted by area covered."""
    anchors: Annotated[tuple[tuple[Positive, Positive], ...], Meta(min_length=1, max_length=64)] = (
        paper_anchors(8, 16, 32)
    )
    """Widths and heights in pixels, on the finest proposal map; they grow with a coarser map's stride."""
    proposal_stage: Literal["conv4", "conv5"] = "conv4"
    """What the proposal network reads under the dilated neck: the last stage but one, or the last."""
    object_prior: Annotated[float, Meta(gt=0, lt=1)] = 0.5
    """Every anchor's objectness before training."""
    proposal_width: Annotated[int, Meta(ge=1, le=4096)] = 512
    candidates_per_proposal: Annotated[int, Meta(ge=1, le=1000)] = 20
    """How many of the best anchors go into proposal NMS, for each proposal wanted from it."""
    proposal_nms: Fraction = 0.7
    proposals: Annotated[int, Meta(ge=1, le=MOST_REGIONS)] = 300
    passes: Annotated[int, Meta(ge=1, le=4)] = 1
    """How often regions are pooled and moved. Each pass reads the same maps, so it is nearly free."""
    objectness_weight: Fraction = 0.0
    """The share of a detection's score, as a geometric mean, that comes from the proposal network."""
    nms: Fraction = 0.3
    detections: Annotated[int, Meta(ge=1, le=MOST_REGIONS)] = 300
    """The most objects reported for one image."""

    def __post_init__(self) -> None:
        if self.neck != "dilated" and self.proposal_stage != "conv4":
            raise ValueError("proposal_stage needs the dilated neck; a pyramid proposes from every level")
        if self.edge_bins == 1:
            raise ValueError("edge_bins must be 0, or at least 2")


class DetectorLoss(Settings, frozen=True, kw_only=True):
    """A detector's training losses. The defaults are the paper's."""

    anchor_matching: Literal["overlap", "aligned"] = "overlap"
    """`overlap`: fixed IoU thresholds. `aligned`: each object takes the anchors that predict it best."""
    box_loss: Literal["smooth_l1", "giou"] = "smooth_l1"
    graded_labels: bool = False
    """Whether a region's target for its class grows with its IoU, so that tighter boxes score higher."""
    proposals: Annotated[int, Meta(ge=1, le=MOST_REGIONS)] = 300
    """The regions scored in each image."""
    examples: Count = 128
    """How many of those are learned from."""
    mining: bool = True
    """Whether the examples are the regions with the highest loss, or Fast R-CNN's random sample."""
    objectness_weight: LossWeight = 1.0
    proposal_box_weight: LossWeight = 1.0
    box_weight: LossWeight = 1.0
    naming_weight: LossWeight = 0.0
    """Of a second cross-entropy, among the object classes alone, on every region that overlaps an object."""


FAST_LOSS = DetectorLoss(
    anchor_matching="aligned",
    box_loss="giou",
    graded_labels=True,
    proposals=64,
    examples=32,
    objectness_weight=1.5,
    proposal_box_weight=4,
    box_weight=8,
    naming_weight=1,
)
