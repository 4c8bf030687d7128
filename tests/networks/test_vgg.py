import pytest
import torch
from torch.nn import functional as F

from gridsight.networks import build
from gridsight.networks.vgg import LocalResponseNorm


def test_local_response_norm_has_alexnets_constants():
    maps = 100 * torch.rand(2, 9, 3, 4)
    expected = F.local_response_norm(maps, size=5, alpha=5 * 1e-4, beta=0.75, k=2)
    torch.testing.assert_close(LocalResponseNorm()(maps), expected)


def test_a_larger_image_gets_the_mean_class_scores_of_every_window():
    torch.manual_seed(0)
    network, image = build("vgg11", 4, size=64).double().eval(), torch.randn(1, 3, 96, 160).double()
    maps, hidden = network.backbone(image)[-1], network.summary
    windows = [maps[..., y : y + 2, x : x + 2].flatten(1) for y in range(2) for x in range(4)]
    class_map = [network.output(hidden.fc7(hidden.fc6(window).relu()).relu()) for window in windows]
    torch.testing.assert_close(network(image), torch.stack(class_map).mean(0))


@pytest.mark.parametrize("shape", [(32, 32), (32, 200)])
def test_a_smaller_image_still_gets_an_answer(shape):
    assert build("vgg11", 4, size=96)(torch.randn(2, 3, *shape)).shape == (2, 4)
