import unicodedata

import pytest

from gridsight.core.errors import GridsightError
from gridsight.data import read_dataset
from tests.data.examples import labels_of, problems_of, save_images, write


def test_litter_is_skipped_and_the_rest_read(tmp_path):
    save_images(tmp_path, ["Train/cat/a.JPG", "Train/dog/2024/b.png", "validation/dog/c.jpeg"])
    save_images(tmp_path, ["Train/.ipynb_checkpoints/a.jpg", "Train/cat/._a.jpg", "__MACOSX/Train/cat/a.jpg"])
    write(tmp_path / "Train" / "cat" / "Thumbs.db", "")
    dataset = read_dataset(tmp_path)
    assert labels_of(dataset, "train") == {"a.JPG": "cat", "b.png": "dog"}
    assert labels_of(dataset, "val") == {"c.jpeg": "dog"}
    assert (dataset.classes, dataset.problems) == (("cat", "dog"), ())


def test_composed_and_decomposed_names_are_one_class(tmp_path):
    for split, form in [("train", "NFD"), ("val", "NFC")]:
        save_images(
            tmp_path / split, [unicodedata.normalize(form, name) for name in ("고양이/é.jpg", "café/a.jpg")]
        )
    assert read_dataset(tmp_path).classes == ("café", "고양이")


@pytest.mark.parametrize(
    "classes", [["bus", "train"], ["beaker", "test_tube"], ["bullet_train", "test_tube"]]
)
def test_a_class_may_be_named_like_a_split(tmp_path, classes):
    save_images(tmp_path, [f"{name}/{name}.jpg" for name in classes])
    assert labels_of(read_dataset(tmp_path)) == {f"{name}.jpg": name for name in classes}


def test_a_class_called_test_is_doubted(tmp_path):
    save_images(tmp_path, ["cat/a.jpg", "dog/b.jpg", "test/c.jpg"])
    assert problems_of(tmp_path) == [("class_name", "test", 0)]


def test_splits_may_lie_inside_the_classes(tmp_path):
    save_images(tmp_path, ["cat/train/a.jpg", "cat/val/b.jpg", "dog/train/c.jpg"])
    dataset = read_dataset(tmp_path)
    assert labels_of(dataset, "train") == {"a.jpg": "cat", "c.jpg": "dog"}
    assert labels_of(dataset, "val") == {"b.jpg": "cat"}


def test_the_folders_of_an_unpacked_archive_are_stepped_into(tmp_path):
    inner = ["seg_train/seg_train/sea/a.jpg", "seg_train/seg_train/ice/b.jpg", "seg_test/seg_test/sea/c.jpg"]
    save_images(tmp_path / "archive", inner)
    dataset = read_dataset(tmp_path)
    assert (dataset.classes, labels_of(dataset, "test")) == (("ice", "sea"), {"c.jpg": "sea"})


def test_images_outside_any_class_are_reported(tmp_path):
    save_images(tmp_path, ["train/cat/a.jpg", "train/b.jpg", "test/c.jpg", "extra/d.jpg"])
    assert list(read_dataset(tmp_path).splits) == ["train"]
    assert {name for _, name, _ in problems_of(tmp_path, "unlabelled")} == {"b.jpg", "c.jpg", "extra"}


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    save_images(tmp_path, ["set/cat/a.jpg", "elsewhere/b.jpg"])
    (tmp_path / "set" / "dog").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "set" / "cat" / "again").symlink_to(tmp_path / "set" / "cat")
    dataset = read_dataset(tmp_path / "set")
    assert (len(dataset.splits["all"]), labels_of(dataset)) == (2, {"a.jpg": "cat", "b.jpg": "dog"})


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([], "holds no images"),
        (["a.jpg"], "holds no label files"),
        (["images/a.jpg"], "holds no label files"),
        (["train/a.jpg", "val/b.jpg"], "holds no label files"),
        (["train/images/a.jpg", "val/images/b.jpg"], "holds no label files"),
        (["train/x/a.jpg", "bus/x/b.jpg", "car/x/c.jpg"], "may be a split or a class"),
    ],
)
def test_folders_that_are_not_classes_are_refused(tmp_path, images, message):
    save_images(tmp_path, images)
    with pytest.raises(GridsightError, match=message):
        read_dataset(tmp_path)


def test_flowers(shared):
    dataset = read_dataset(shared / "flowers")
    assert {name: len(split) for name, split in dataset.splits.items()} == {"train": 600, "val": 500}
    assert all(
        dataset.classes[sample.labels[0]] == sample.path.parent.name for sample in dataset.splits["val"]
    )
