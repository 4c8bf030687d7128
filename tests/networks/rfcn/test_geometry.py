import pytest
import torch
from torchvision import ops

from gridsight.core.detector import DetectorSettings
from gridsight.networks.rfcn import boxes
from gridsight.networks.rfcn.nms import suppress, take
from gridsight.networks.rfcn.proposals import ProposalNetwork
from tests.helpers import random_boxes

seeds = pytest.mark.parametrize("seed", range(5))


@seeds
def test_overlaps_are_torchvisions(seed):
    torch.manual_seed(seed)
    first, second = random_boxes(30, 600, 400), random_boxes(20, 600, 400)
    torch.testing.assert_close(boxes.iou(first[:, None], second), ops.box_iou(first, second))
    torch.testing.assert_close(
        boxes.generalised_iou(first[:, None], second), ops.generalized_box_iou(first, second)
    )
    torch.testing.assert_close(
        boxes.clip(first - 50, 200, 300), ops.clip_boxes_to_image(first - 50, (200, 300))
    )


@seeds
def test_decoding_undoes_encoding(seed):
    torch.manual_seed(seed)
    truth, references = (random_boxes(50, 600, 400) + torch.tensor([0, 0, 20, 20]) for _ in range(2))
    torch.testing.assert_close(
        boxes.decode(boxes.encode(truth, references), references), truth, atol=1e-3, rtol=0
    )


@seeds
def test_edge_distributions_reach_any_box_within_half_a_side(seed):
    torch.manual_seed(seed)
    references = random_boxes(50, 600, 400) + torch.tensor([0, 0, 20, 20])
    truth = references + (torch.rand(50, 4) - 0.5) * boxes.centres_and_sizes(references)[1].repeat(1, 2)
    distributions = boxes.encode_edges(truth, references, 9)
    torch.testing.assert_close(distributions.sum(-1), torch.ones(50, 4))
    torch.testing.assert_close(boxes.decode_edges(distributions, references), truth, atol=1e-3, rtol=0)


@seeds
@pytest.mark.parametrize("keep", [5, 150])
def test_suppression_is_torchvisions_in_each_image(seed, keep):
    torch.manual_seed(seed)
    regions, scores = torch.stack([random_boxes(100, 200, 200) for _ in range(3)]), torch.rand(3, 100)
    scores[2] = 0
    for image, kept in enumerate(suppress(regions, scores, 0.4, 0.2, 60, keep).tolist()):
        best = [
            row for row in scores[image].argsort(descending=True)[:60].tolist() if scores[image, row] > 0.2
        ]
        expected = [best[at] for at in ops.nms(regions[image, best], scores[image, best], 0.4)][:keep]
        assert kept == expected + [-1] * (keep - len(expected))


def test_padding_scores_nothing():
    _, scores = take(random_boxes(2, 9, 9)[None], torch.tensor([[0.5, 0.25]]), torch.tensor([[1, -1]]))
    assert scores.tolist() == [[0.25, 0]]


def test_each_anchor_sits_on_the_cell_that_scores_it():
    network = ProposalNetwork(1, (8, 16), DetectorSettings(proposal_width=1, anchors=((10, 20), (40, 30))))
    for weights in network.parameters():
        torch.nn.init.zeros_(weights)
    with torch.no_grad():
        network.hidden.weight[0, 0, 1, 1] = network.objectness.weight[1, 0] = 1
    coarse = torch.zeros(1, 1, 2, 3)
    coarse[..., 1, 2] = 1
    anchors, logits, _ = network([torch.zeros(1, 1, 4, 6), coarse])
    assert anchors[logits[0].argmax()].tolist() == [40 - 40, 24 - 30, 40 + 40, 24 + 30]


def test_suppression_is_kept_out_of_cuda_graphs():
    assert torch.Tag.cudagraph_unsafe in torch.ops.gridsight.suppress.default.tags
