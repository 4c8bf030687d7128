import itertools

import pytest
import torch

from gridsight import GridsightError
from gridsight.core.detector import DetectorSettings
from gridsight.core.model_names import DINOV2, IMAGENET_NETWORKS
from gridsight.networks import build
from gridsight.networks.catalog import BACKBONES

PAPERS_COUNTS = {
    "vgg11": 132_863_336,
    "vgg11_lrn": 132_863_336,
    "vgg13": 133_047_848,
    "vgg16_c": 133_638_952,
    "vgg16": 138_357_544,
    "vgg19": 143_667_240,
    "densenet121": 7_978_856,
    "densenet161": 28_681_000,
    "densenet169": 14_149_480,
    "densenet201": 20_013_928,
    "densenet264": 33_337_704,
    "densenet_40_12": 1_019_722,
    "densenet_100_12": 6_979_642,
    "densenet_100_24": 27_249_082,
    "densenet_bc_100_12": 769_162,
    "densenet_bc_250_24": 15_324_406,
    "densenet_bc_190_40": 25_624_430,
}


def count(name):
    with torch.device("meta"):
        return sum(weights.numel() for weights in build(name).parameters())


@pytest.mark.parametrize(("name", "expected"), PAPERS_COUNTS.items())
def test_parameter_counts_are_the_papers(name, expected):
    assert count(name) == expected


def test_the_detector_is_the_authors_less_the_outputs_that_they_never_use():
    background_box_maps, second_objectness_logit = 4 * 49 * (1024 + 1), 9 * (512 + 1)
    assert count("rfcn_resnet101") == 50_801_667 - background_box_maps - second_objectness_logit


def test_the_5x5_ablation_has_one_layer_for_each_pair_of_b():
    pairs = list(itertools.pairwise((3, 64, 128, 256, 512, 512)))
    fully_connected = PAPERS_COUNTS["vgg13"] - sum(9 * (a + b) * b + 2 * b for a, b in pairs)
    assert count("vgg13_5x5") == fully_connected + sum(25 * a * b + b for a, b in pairs)


def test_the_cifar_resnet_is_the_size_that_the_densenet_paper_quotes():
    assert round(count("resnet_110_1"), -5) == 1_700_000


@pytest.mark.parametrize(
    ("name", "compression", "widths"),
    [
        ("densenet_16_12", None, (16, 64, 112, 160)),
        ("densenet_b_16_12", None, (16, 40, 64, 88)),
        ("densenet_c_16_12", None, (16, 64, 80, 88)),
        ("densenet_bc_16_12", None, (24, 48, 48, 48)),
        ("densenet_bc_16_12", 0.3, (24, 48, 38, 35)),
    ],
)
def test_bottlenecks_and_compression_combine_freely(name, compression, widths):
    assert build(name, compression=compression).backbone.widths == widths


def test_every_name_has_a_design():
    assert {*IMAGENET_NETWORKS, DINOV2} == set(BACKBONES)


@pytest.mark.parametrize("dilated", [False, True])
@pytest.mark.parametrize("name", ["vgg11_lrn", "vgg16_c_bn", "densenet121", "resnet18", "resnet50"])
def test_backbones_give_the_widths_and_strides_that_they_declare(name, dilated):
    backbone = BACKBONES[name].design.backbone(dilated=dilated)
    shapes = [tuple(maps.shape[1:]) for maps in backbone(torch.zeros(1, 3, 64, 96))]
    assert shapes == [(w, 64 // s, 96 // s) for w, s in zip(backbone.widths, backbone.strides, strict=True)]
    assert backbone.strides[-1] == (16 if dilated else 32)


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_dilation_only_fills_in_between_the_strided_outputs(name):
    strided, dilated = (
        BACKBONES[name].design.backbone(dilated=choice).double().eval() for choice in (False, True)
    )
    dilated.load_state_dict(strided.state_dict())
    images = torch.randn(1, 3, 96, 128, dtype=torch.float64)
    torch.testing.assert_close(dilated(images)[-1][..., ::2, ::2], strided(images)[-1])


@pytest.mark.parametrize("neck", ["dilated", "pyramid"])
@pytest.mark.parametrize("name", ["rfcn_vgg11", "rfcn_densenet121", "rfcn_resnet18"])
def test_any_family_carries_a_detector(name, neck):
    network = build(name, 3, detector=DetectorSettings(neck=neck, width=16, detections=20)).eval()
    with torch.no_grad():
        boxes, scores, labels = network(torch.randn(2, 3, 75, 110))
    assert (boxes.shape, scores.shape, labels.shape) == ((2, 20, 4), (2, 20), (2, 20))
    assert (boxes >= 0).all()
    assert (boxes <= torch.tensor([110, 75, 110, 75])).all()
    assert (scores.diff() <= 0).all()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("densenet_9997_999", "too large"),
        ("resnet_21_1", "2 more than"),
        ("densnet121", "Did you mean 'densenet121'"),
        ("densenet_bc_41_12", "multiple of 6"),
    ],
)
def test_bad_names_are_explained(name, message):
    with pytest.raises(GridsightError, match=message):
        build(name)
