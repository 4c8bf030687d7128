import pickle

import pytest

from gridsight.data import read_dataset
from tests.data.examples import write_coco


@pytest.fixture
def split(root):
    return read_dataset(write_coco(root)).splits["all"]


def plain(samples):
    return [(sample.path, *(column.tolist() for column in sample[1:])) for sample in samples]


@pytest.mark.parametrize("indices", [[2, 0], [1, 1, -3], []])
def test_a_subset_has_the_chosen_samples(split, indices):
    subset = split.subset(indices)
    assert plain(subset) == plain(split[index] for index in indices)
    assert (len(subset.sizes), subset.offsets[-1]) == (len(indices), len(subset.boxes))


def test_indexing_is_as_for_a_list(split):
    assert split[-1].path.name == "c.jpg"
    with pytest.raises(IndexError):
        split[3]


def test_changing_a_sample_leaves_the_split_alone(split):
    split[0].boxes[:] = 0
    assert split[0].boxes[0].tolist() == [10, 5, 30, 25]


def test_a_split_can_be_sent_to_a_worker(split):
    assert plain(pickle.loads(pickle.dumps(split))) == plain(split)
