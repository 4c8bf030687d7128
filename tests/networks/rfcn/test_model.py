import pytest
import torch
from msgspec.structs import replace

from gridsight import GridsightError
from gridsight.networks import build
from gridsight.training.recipes.detector import PYRAMID, TRANSFORMER
from tests.helpers import random_boxes


def test_a_wide_head_never_makes_its_score_maps_and_votes_the_same():
    torch.manual_seed(0)
    network = build("rfcn_resnet18", 120, detector=replace(PYRAMID, width=16)).eval()
    images, regions = torch.randn(1, 3, 64, 96), random_boxes(20, 96, 64)[None]
    maps = network.shared_maps(images)
    assert maps.region_maps.shape == (1, 16, 8, 12)
    votes = network.vote(maps, regions)
    network.pools_first = False
    torch.testing.assert_close(network.vote(network.shared_maps(images), regions), votes)


def test_a_transformers_maps_line_up_with_the_image():
    network = build("rfcn_timm/test_vit", 2, detector=replace(TRANSFORMER, width=8))
    images = torch.zeros(1, 3, 64, 96)
    levels = network.neck.for_proposals(network.backbone_maps(images), images)
    assert [level.shape[2:] for level in levels] == [
        (64 // s, 96 // s) for s in network.neck.proposal_strides
    ]


def test_the_transformer_neck_names_the_one_that_a_resnet_needs():
    with pytest.raises(GridsightError, match="pyramid"):
        build("rfcn_resnet18", detector=TRANSFORMER)


def test_a_loop_of_ones_own_learns_to_find_an_object():
    torch.manual_seed(0)
    detector = build("rfcn_timm/test_vit", 2, detector=replace(TRANSFORMER, width=16))
    images = torch.zeros(1, 3, 64, 64)
    images[..., 12:44, 20:60] = 2
    target = {"boxes": torch.tensor([[20.0, 12, 60, 44]]), "labels": torch.tensor([1])}
    optimizer = torch.optim.AdamW(detector.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 80)
    for _ in range(80):
        optimizer.zero_grad()
        sum(detector.losses(images, [target]).values()).backward()
        optimizer.step()
        schedule.step()
    boxes, _, labels = detector.eval()(images)
    assert labels[0, 0] == 1
    torch.testing.assert_close(boxes[0, :1], target["boxes"], atol=4, rtol=0)
