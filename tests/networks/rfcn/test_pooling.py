import itertools
import math

import pytest
import torch
from torchvision.ops import ps_roi_pool

from gridsight.networks.rfcn.pooling import pool_and_vote, pool_bins, vote_on_bins
from tests.helpers import random_boxes

AWKWARD_BOXES = [
    [0, 0, 144, 112],
    [130, 100, 144, 112],
    [20, 20, 23, 22],
    [50, 50, 50, 50],
    [-40, -9, 30, 200],
]


def caffe_loop(maps, box, bins, stride):
    """The authors' kernel, a bin at a time."""
    x1, y1, x2, y2 = (math.floor(corner + 0.5) for corner in box)

    def span(start, end, index):
        start, width = start / stride, max((end + 1 - start) / stride, 0.1)
        low, high = math.floor(start + width * index / bins), math.ceil(start + width * (index + 1) / bins)
        return slice(max(low, 0), max(high, 0))

    votes = torch.zeros(len(maps) // bins**2, dtype=maps.dtype)
    for output, row, column in itertools.product(range(len(votes)), range(bins), range(bins)):
        cells = maps[(output * bins + row) * bins + column, span(y1, y2, row), span(x1, x2, column)]
        votes[output] += cells.mean() if cells.numel() else 0
    return votes / bins**2


@pytest.mark.parametrize("bins", [1, 3, 7])
def test_whole_cell_bins_are_caffes(bins):
    torch.manual_seed(bins)
    maps = torch.randn(2, 2 * bins**2, 7, 9, dtype=torch.float64)
    boxes = torch.stack(
        [torch.cat((random_boxes(12, 144, 112), torch.tensor(AWKWARD_BOXES))) for _ in maps]
    ).double()
    expected = [
        [caffe_loop(one, box, bins, 16) for box in rows.tolist()]
        for one, rows in zip(maps, boxes, strict=True)
    ]
    actual = pool_and_vote(maps, boxes, bins, 16, "cells")
    torch.testing.assert_close(actual, torch.stack([torch.stack(rows) for rows in expected]))


def test_exact_bins_are_torchvisions_on_maps_enlarged_to_pixels():
    torch.manual_seed(0)
    maps = torch.randn(1, 4 * 9, 10, 12)
    starts, sizes = torch.randint(40, (30, 2)), 3 * torch.randint(1, 12, (30, 2))
    boxes = torch.cat((starts, starts + sizes), dim=1).float()
    enlarged = maps.repeat_interleave(8, 2).repeat_interleave(8, 3)
    expected = ps_roi_pool(enlarged, [boxes], 3).mean((2, 3))
    torch.testing.assert_close(pool_and_vote(maps, boxes[None], 3, 8, "exact")[0], expected)


@pytest.mark.parametrize("coverage", ["cells", "exact"])
def test_gradients_are_right_at_the_edges_too(coverage):
    maps = torch.randn(1, 4, 7, 9, dtype=torch.float64, requires_grad=True)
    boxes = torch.tensor([AWKWARD_BOXES], dtype=torch.float64)
    assert torch.autograd.gradcheck(lambda values: pool_and_vote(values, boxes, 2, 16, coverage), maps)


@pytest.mark.parametrize("coverage", ["cells", "exact"])
def test_a_box_that_is_not_finite_votes_zero_and_harms_no_other(coverage):
    maps = torch.randn(1, 4, 7, 9, dtype=torch.float64, requires_grad=True)
    broken = [[math.nan, 0, 50, 50], [0, 0, math.inf, 50], [-math.inf, -math.inf, math.inf, math.inf]]
    boxes = torch.tensor([[*broken, *AWKWARD_BOXES]], dtype=torch.float64)
    votes = pool_and_vote(maps, boxes, 2, 16, coverage)
    assert not votes[:, :3].any()
    assert votes[:, 3:].equal(pool_and_vote(maps, boxes[:, 3:], 2, 16, coverage))
    assert torch.autograd.gradcheck(lambda values: pool_and_vote(values, boxes, 2, 16, coverage), maps)


@pytest.mark.parametrize("coverage", ["cells", "exact"])
def test_pooling_before_the_convolution_gives_the_same_votes(coverage):
    torch.manual_seed(0)
    layer, features = torch.nn.Conv2d(6, 5 * 9, 1).double(), torch.randn(2, 6, 7, 9).double()
    awkward = torch.tensor([*AWKWARD_BOXES, [200, 0, 300, 50], [math.nan, 0, 50, 50]])
    boxes = torch.stack([torch.cat((random_boxes(12, 144, 112), awkward)) for _ in features]).double()
    torch.testing.assert_close(
        vote_on_bins(layer, *pool_bins(features, boxes, 3, 16, coverage)),
        pool_and_vote(layer(features), boxes, 3, 16, coverage),
    )
