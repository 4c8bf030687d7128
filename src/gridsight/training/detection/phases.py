"""The two ways of training a proposal network and a detector that share their layers."""

import copy
from functools import partial

from torch import Tensor

from gridsight.networks import RFCN
from gridsight.training.detection.proposal_loss import proposal_losses
from gridsight.training.detection.region_loss import region_losses
from gridsight.training.detection.targets import Objects
from gridsight.training.recipes.settings import DetectorLoss
from gridsight.training.task import Batch, Phase


def joint(network: RFCN, settings: DetectorLoss) -> list[Phase]:
    """Both losses in every step, with no gradient through the proposals' corners."""

    def losses(images: Tensor, targets: Batch) -> dict[str, Tensor]:
        maps, objects = network.shared_maps(images), Objects(*targets)
        return {
            **proposal_losses(maps.anchor_scores, objects, maps.image_size, settings),
            **region_losses(network, maps, objects, settings),
        }

    return [Phase(0, network, [network], losses)]


def alternating(network: RFCN, settings: DetectorLoss) -> list[Phase]:
    """Faster R-CNN's four steps, with py-R-FCN's lengths.

    1. A proposal network with a backbone of its own: the scout.
    2. The detector, from the starting weights again, on the scout's proposals.
    3. The detector's own proposal network, on layers that now stay as they are.
    4. The layers that only regions read, on those proposals.
    """
    scout = copy.deepcopy(network)

    def proposing(learner: RFCN, images: Tensor, targets: Batch) -> dict[str, Tensor]:
        size = images.shape[2], images.shape[3]
        return proposal_losses(learner.score_anchors(images), Objects(*targets), size, settings)

    def detecting(guide: RFCN | None, images: Tensor, targets: Batch) -> dict[str, Tensor]:
        maps = network.shared_maps(images, guide.score_anchors(images) if guide else None)
        return region_losses(network, maps, Objects(*targets), settings)

    maps = [network.score_maps, network.box_maps]
    unshared = network.backbone.stages[network.neck.proposal_depth :]
    return [
        Phase(0, scout, [scout.backbone, scout.neck, scout.proposer], partial(proposing, scout)),
        Phase(0.2, network, [network.backbone, network.neck, *maps], partial(detecting, scout)),
        Phase(0.5, network, [network.proposer], partial(proposing, network)),
        Phase(0.7, network, [*unshared, network.neck.regions, *maps], partial(detecting, None)),
    ]
