import pytest

from gridsight.core.errors import GridsightError
from gridsight.data import read_dataset
from tests.data.examples import WRITERS, boxes_of, labels_of, save_images, write, write_voc

CATS = {"a.jpg": [("cat", 10, 5, 30, 25)], "b.jpg": []}
DOGS = {"c.jpg": [("golden retriever", 0, 0, 20, 10)]}


def labelled_in(dataset, name="all"):
    split = dataset.splits[name]
    rows = zip(split.paths, split.labelled(len(dataset.classes)), strict=True)
    return {path.name: [dataset.classes[at] for at in row.nonzero()[0]] for path, row in rows}


@pytest.fixture
def two(tmp_path):
    for name, format, boxes in [("cats", "yolo", CATS), ("dogs", "voc", DOGS)]:
        save_images(tmp_path / name / "images", boxes)
        WRITERS[format](tmp_path / name, boxes)
    return [tmp_path / "cats", tmp_path / "dogs"]


def test_formats_are_joined_by_class_name(two):
    dataset = read_dataset(two[::-1])
    assert (dataset.classes, dataset.name) == (("golden retriever", "cat"), "dogs+cats")
    assert boxes_of(dataset, "train") == CATS | DOGS
    assert dataset.splits["train"].sources.tolist() == [0, 1, 1]


def test_each_image_knows_the_classes_that_its_dataset_labels(two):
    dataset = read_dataset(two)
    assert labelled_in(dataset, "train") == {
        "a.jpg": ["cat"],
        "b.jpg": ["cat"],
        "c.jpg": ["golden retriever"],
    }
    split = dataset.splits["train"]
    mixed = read_dataset(two[0]).splits["train"].subset([0]).joined(split.subset([2, 0]))
    assert mixed.labelled(2).tolist() == [[True, True], [False, True], [True, False]]


def test_one_dataset_labels_every_class(two):
    assert read_dataset([two[0], two[0]]).splits["train"].label_sets is None


def test_an_image_in_two_datasets_has_the_boxes_of_both(root):
    dog = {"a.jpg": DOGS["c.jpg"]}
    dataset = read_dataset([write_voc(root / "cats", CATS), write_voc(root / "dogs", dog)], root / "images")
    assert boxes_of(dataset) == {"a.jpg": CATS["a.jpg"] + dog["a.jpg"], "b.jpg": []}
    assert labelled_in(dataset) == {"a.jpg": ["cat", "golden retriever"], "b.jpg": ["cat"]}


def test_chosen_classes_keep_backgrounds_but_not_images_nobody_checked(two):
    assert boxes_of(read_dataset(two, classes=["cat"])) == CATS
    assert boxes_of(read_dataset(two[0], classes=["golden retriever"])) == {"a.jpg": [], "b.jpg": []}
    with pytest.raises(GridsightError, match=r"has no class 'cats'\. Did you mean 'cat'"):
        read_dataset(two, classes=["cats"])


def test_class_folders_stay_exclusive(tmp_path):
    save_images(tmp_path, ["x/cat/a.jpg", "x/dog/b.jpg", "y/dog/c.jpg", "y/newt/d.jpg"])
    dataset = read_dataset([tmp_path / "x", tmp_path / "y"], classes=["newt", "dog"])
    assert labels_of(dataset) == {"b.jpg": "dog", "c.jpg": "dog", "d.jpg": "newt"}
    assert (dataset.classes, dataset.splits["all"].label_sets) == (("newt", "dog"), None)


def test_tasks_are_not_mixed(two, tmp_path):
    save_images(tmp_path / "kinds", ["cat/a.jpg", "dog/b.jpg"])
    with pytest.raises(GridsightError, match="name datasets of one task"):
        read_dataset([two[0], tmp_path / "kinds"])


@pytest.mark.parametrize("column", ["group", "Patient ID", "camera"])
def test_groups_come_from_a_column_and_follow_their_images(root, column):
    table = write(root / "labels.csv", f"image,label,{column}\na,x,p1\nb,y,\nc,y,p1")
    split = read_dataset(table).splits["all"]
    first, none, last = split.groups.tolist()
    assert first == last != none == 0
    assert split.subset([1]).joined(split.subset([2])).groups.tolist() == [0, first]
