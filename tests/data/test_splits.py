import builtins
import io

import pytest

from gridsight.core.errors import GridsightError
from gridsight.data import scoring_data, training_data
from tests.data.examples import (
    BOXES,
    CLASSES,
    WRITERS,
    save_image,
    save_images,
    write,
    write_coco,
    write_voc,
    write_yolo_rows,
)


def names(split):
    return sorted(sample.path.name for sample in split)


def save_classes(root, **counts):
    for label, count in counts.items():
        for at in range(count):
            save_image(root / label / f"{label}{at}.png", (4, 4))


def test_every_class_of_box_stays_in_training(tmp_path):
    pairs = ["ab", "ac", "bc", "ad", "", "", "a", "a"]
    boxes = {f"{at}.jpg": [(label, 0, 0, 9, 9) for label in pair] for at, pair in enumerate(pairs)}
    save_images(write_voc(tmp_path, boxes), boxes)
    data = training_data(tmp_path, seed=0)
    assert set(data.train.labels) == {0, 1, 2, 3}
    assert len(data.val.boxes)
    assert set(names(data.train)).isdisjoint(names(data.val))


def test_a_tiny_dataset_validates_on_itself_and_says_so(tmp_path):
    save_classes(tmp_path, a=1, b=1)
    data = training_data(tmp_path, seed=0)
    assert names(data.train) == names(data.val) == ["a0.png", "b0.png"]
    assert "val is the training images" in data.warnings[0]


def test_training_skips_unreadable_images_with_a_count(tmp_path):
    save_classes(tmp_path / "train", a=3, b=2)
    save_classes(tmp_path / "val", a=1, b=2)
    write(tmp_path / "train" / "a" / "a0.png", "")
    write(tmp_path / "val" / "b" / "b0.png", "<html>")
    data = training_data(tmp_path, seed=0)
    assert (len(data.train), len(data.val)) == (4, 2)
    assert "skipped 2 missing or unreadable images" in data.warnings


def test_training_refuses_what_it_cannot_learn(tmp_path, root):
    save_classes(tmp_path / "typo" / "train", a=2, b=2)
    save_classes(tmp_path / "typo" / "val", a=1, c=1)
    with pytest.raises(GridsightError, match="class 'c' is in 'val' but not in 'train'"):
        training_data(tmp_path / "typo", seed=0)
    with pytest.raises(GridsightError, match="no boxes to learn from"):
        training_data(write_coco(root, {"c.jpg": []}), seed=0)


@pytest.fixture
def opened(monkeypatch):
    """The names of the files opened from here on."""
    seen, real_open = [], io.open

    def recording_open(file, *arguments, **options):
        seen.append(str(file))
        return real_open(file, *arguments, **options)

    monkeypatch.setattr(builtins, "open", recording_open)
    monkeypatch.setattr(io, "open", recording_open)
    return seen


def split_by_folders(format):
    def write_all(root):
        for split, boxes in [("train", BOXES), ("test", {"secret.jpg": BOXES["a.jpg"]})]:
            save_images(root / split / "images", boxes)
            WRITERS[format](root / split, boxes)

    return write_all


def split_by_lists(root):
    boxes = {**BOXES, "0secret.jpg": [("newt", 0, 0, 9, 9)]}
    save_images(root / "JPEGImages", boxes)
    write_voc(root / "Annotations", boxes)
    write(root / "ImageSets" / "Main" / "trainval.txt", "a\nb\nc")
    write(root / "ImageSets" / "Main" / "test.txt", "0secret")


def split_by_yaml(root):
    for folder, boxes in [("one", BOXES), ("two", {"secret.jpg": BOXES["a.jpg"]})]:
        save_images(root / "images" / folder, boxes)
        write_yolo_rows(root / "labels" / folder, boxes)
    write(root / "data.yaml", f"train: images/one\ntest: images/two\nnames: {CLASSES}")


def split_by_column(root):
    save_images(root, [*BOXES, "secret.jpg"])
    write(
        root / "a.csv",
        "image,label,split\na,cat,train\nb,golden retriever,train\nc,cat,train\nsecret,newt,test",
    )


def split_by_where_images_lie(root):
    rows = {
        "train/a.jpg": "cat",
        "train/b.jpg": "golden retriever",
        "train/c.jpg": "cat",
        "test/secret.jpg": "newt",
    }
    save_images(root, rows)
    write(root / "a.csv", "image,label\n" + "".join(f"{image},{label}\n" for image, label in rows.items()))


def split_into_classes(root):
    save_images(
        root, ["train/cat/a.jpg", "train/cat/c.jpg", "train/golden retriever/b.jpg", "test/newt/secret.jpg"]
    )


@pytest.mark.parametrize(
    "layout",
    [
        *map(split_by_folders, ["voc", "coco", "cvat", "csv"]),
        split_by_lists,
        split_by_yaml,
        split_by_column,
        split_by_where_images_lie,
        split_into_classes,
    ],
)
def test_training_never_reads_the_test_split(tmp_path, layout, opened):
    layout(tmp_path)
    opened.clear()
    data = training_data(tmp_path, seed=0)
    assert (list(data.dataset.classes), data.dataset.problems) == (CLASSES, ())
    assert set(names(data.train) + names(data.val)) == set(BOXES)
    files = [name.removeprefix(str(tmp_path)) for name in opened if name.startswith(str(tmp_path))]
    assert files
    assert [name for name in files if "test" in name or "secret" in name] == []
    assert scoring_data(tmp_path).name == "test"


def test_labels_for_test_alone_do_not_turn_folders_into_classes(tmp_path):
    save_images(tmp_path, ["day1/a.jpg", "day2/b.jpg", "day2/c.jpg"])
    write_coco(tmp_path, name="test.json")
    with pytest.raises(GridsightError, match="outside the test split"):
        training_data(tmp_path, seed=0)


@pytest.mark.parametrize(
    ("folders", "asked", "chosen"),
    [
        (["train", "valid", "test"], None, "test"),
        (["train", "valid"], None, "val"),
        (["train"], None, "train"),
        (["."], None, "all"),
        (["train", "val", "test"], "validation", "val"),
    ],
)
def test_the_split_to_score(tmp_path, folders, asked, chosen):
    for folder in folders:
        save_classes(tmp_path / folder, a=1, b=1)
    assert scoring_data(tmp_path, split=asked).name == chosen


def test_an_unknown_split_lists_the_known(root):
    with pytest.raises(GridsightError, match="has no split 'test', only all"):
        scoring_data(write_coco(root), split="test")


@pytest.mark.parametrize("format", ["voc", "coco", "yolo"])
def test_scoring_keeps_unreadable_images_and_warns(root, format, caplog):
    WRITERS[format](root, {**BOXES, "c.jpg": [("cat", 70, 0, 90, 9)]})
    write(root / "images" / "a.jpg", "")
    (root / "images" / "b.jpg").unlink()
    split = scoring_data(root).split
    assert (len(split), len(split.boxes)) == (3, 4)
    assert "missing or unreadable images: 2" in caplog.text
    assert "clipped" in caplog.text


def test_a_fault_in_another_split_does_not_stop_scoring(tmp_path):
    for split in ("train", "val"):
        save_images(write_voc(tmp_path / split))
    write(tmp_path / "train" / "a.xml", "<annotation>")
    assert len(scoring_data(tmp_path).split) == 3
