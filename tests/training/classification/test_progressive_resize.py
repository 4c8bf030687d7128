import pytest
import torch

from gridsight.training.tasks.classification import progressive_resize


@pytest.mark.parametrize(
    ("full", "expected"), [(224, [128, 160, 192, 224]), (300, [172, 204, 236, 268, 300]), (64, [64])]
)
def test_images_grow_to_their_full_size_and_train_there_for_a_while(full, expected):
    squares = torch.rand(1, 3, full, full)
    sides = [progressive_resize(squares, 0.57, done / 100).shape[-1] for done in range(100)]
    assert list(dict.fromkeys(sides)) == expected
    assert sides[80:] == [full] * 20
    assert progressive_resize(squares, 1, 0) is squares
