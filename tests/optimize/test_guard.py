import numpy as np
import pytest

import gridsight
from gridsight.core.card import Card, Category
from gridsight.core.resize import Square
from gridsight.core.results import Classification
from gridsight.data import read_dataset
from gridsight.optimize.guard import Guard, halves

CARD = Card(architecture="resnet18", classes=(Category("a"), Category("b")), resize=Square(32, 32))


class Scripted:
    """A model that is wrong about the given files, and right about the rest."""

    card = CARD

    def __init__(self, wrong):
        self.wrong = set(wrong)

    def stream(self, paths, **_):
        for path in paths:
            order = np.roll([0, 1], (path.parent.name == "b") != (path in self.wrong))
            yield Classification(path, np.array(CARD.names)[order], order, np.float32([0.9, 0.1]))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("named")
    for name in "ab":
        (folder / name).mkdir()
        for number in range(500):
            (folder / name / f"{number}.png").touch()
    dataset = read_dataset(folder)
    searched, unused = halves(dataset, dataset.splits["all"])
    order = np.arange(500).reshape(2, -1).T.ravel()  # The classes take turns.
    return dataset, list(searched.subset(order).paths), list(unused.subset(order).paths)


def verdicts(dataset, original, candidate):
    guard = Guard(Scripted(original), dataset, dataset.splits["all"], max_drop=0.01)
    predictions = list(Scripted(candidate).stream(guard.search.split.paths))
    return guard.search(predictions, allow_for_chance=True), guard.confirm(Scripted(candidate), predictions)


def test_the_halves_share_no_image_and_have_every_class_alike(data):
    _, searched, unused = data
    assert len({*searched, *unused}) == 1000
    assert [path.parent.name for path in searched].count("a") == 250


@pytest.mark.parametrize(("lost", "passes"), [(5, True), (6, False)])
def test_the_drop_on_all_the_images_is_a_hard_limit(data, lost, passes):
    dataset, searched, unused = data
    search, whole = verdicts(dataset, [], searched[:5] + unused[:lost])
    assert (search.passes, whole.passes, whole.drop) == (True, passes, pytest.approx((5 + lost) / 1000))


def test_luck_in_the_search_cannot_pay_for_a_loss_on_unused_images(data):
    dataset, searched, unused = data
    original = searched[:50] + unused[:50]
    search, whole = verdicts(dataset, original, searched[:30] + unused[:70])
    assert (search.passes, whole.drop, whole.passes) == (True, pytest.approx(0), False)


def test_an_equal_score_with_other_predictions_fails(data):
    dataset, searched, _ = data
    search, _ = verdicts(dataset, searched[:40], searched[40:80])
    assert (search.drop, search.agreement, search.passes) == (pytest.approx(0), pytest.approx(0.84), False)


def test_one_image_cannot_be_halved(data):
    with pytest.raises(gridsight.GridsightError, match="at least two labelled images"):
        halves(data[0], data[0].splits["all"].subset([0]))
