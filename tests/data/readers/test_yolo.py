import shutil

import pytest

from gridsight.core.errors import GridsightError
from gridsight.data import read_dataset
from gridsight.data.index import fitted, index_dataset
from tests.data.examples import (
    BOXES,
    CLASSES,
    boxes_of,
    problems_of,
    save_images,
    write,
    write_yolo,
    write_yolo_rows,
)

NAMES = "\n".join(CLASSES)


@pytest.fixture
def export(tmp_path):
    for split in ("train", "valid"):
        save_images(tmp_path / "export" / split / "images")
        write_yolo_rows(tmp_path / "export" / split / "labels")
    return tmp_path / "export"


@pytest.mark.parametrize(
    "splits",
    [
        "train: ../train/images\nval: ../valid/images\ntest: ../test/images",
        "path: /content/datasets/pets\ntrain: train/images\nval: valid/images\ntest:",
        "train: C:\\pets\\train\\images\nvalid: C:\\pets\\valid\\images",
        "train: [train/images]\nval: val/images",
        "train: train\nval: valid",
        "train: train.txt\nval: ./valid/images/",
    ],
)
def test_splits_resolve_from_the_yamls_folder(export, splits):
    write(export / "train.txt", "".join(f"./train/images/{name}\n" for name in BOXES))
    path = write(export / "data.yaml", f"{splits}\nnames: {CLASSES}")
    for data in (export, path):
        dataset = read_dataset(data)
        assert boxes_of(dataset, "train") == boxes_of(dataset, "val") == BOXES
        assert [split[0].path.parts[-3] for split in dataset.splits.values()] == ["train", "valid"]


def test_a_neighbours_train_folder_is_not_taken_for_roboflows(export):
    save_images(export.parent / "train" / "images", ["other.jpg"])
    write(export / "data.yaml", f"train: ../train/images\nnames: {CLASSES}")
    assert boxes_of(read_dataset(export)) == BOXES


def test_a_failure_lists_the_paths_tried(root):
    write_yolo(root)
    write(root / "data.yaml", f"train: images\nval: ../valid/images\nnames: {CLASSES}")
    with pytest.raises(
        GridsightError, match=r"data\.yaml: '\.\./valid/images' was not found; tried .*set/valid/images"
    ):
        read_dataset(root)


def test_images_elsewhere(export, tmp_path):
    write(export / "data.yaml", f"train: train/images\nval: valid/images\nnames: {CLASSES}")
    for split in ("train", "valid"):
        shutil.move(export / split / "images", tmp_path / "photos" / split)
    assert boxes_of(read_dataset(export, tmp_path / "photos"), "val") == BOXES


def test_darknet(tmp_path):
    save_images(tmp_path / "obj")
    write_yolo_rows(tmp_path / "obj")
    write(tmp_path / "obj.names", NAMES + "\r\n\r\n")
    write(tmp_path / "train.txt", "".join(f"data/obj/{name}\n" for name in BOXES))
    assert boxes_of(read_dataset(tmp_path), "train") == BOXES
    write(tmp_path / "obj.data", "classes = 2\ntrain = data/train.txt\nnames = data/obj.names\neval = coco\n")
    assert boxes_of(read_dataset(tmp_path), "train") == BOXES


@pytest.mark.parametrize("labels", ["labels", "images"])
def test_classes_txt_among_the_labels(root, labels):
    write_yolo_rows(root / labels)
    write(root / labels / "classes.txt", NAMES)
    assert boxes_of(read_dataset(root)) == boxes_of(read_dataset(root / labels)) == BOXES
    assert problems_of(root) == []


def test_each_split_goes_by_its_own_list_of_classes(export):
    write(export / "train" / "labels" / "classes.txt", NAMES)
    write(export / "valid" / "labels" / "classes.txt", "\n".join(CLASSES[::-1]))
    write_yolo_rows(export / "valid" / "labels", classes=CLASSES[::-1])
    dataset = read_dataset(export)
    assert boxes_of(dataset, "train") == boxes_of(dataset, "val") == BOXES


@pytest.mark.parametrize(
    "names", ["[no, yes, 010]", "{2: 010, 0: no, 1: yes}", "\n  - no\n  - yes\n  - '010'"]
)
def test_names_stay_strings(root, names):
    write(write_yolo(root), f"train: images\nnames: {names}")
    assert read_dataset(root).classes == ("no", "yes", "010")


@pytest.mark.parametrize(
    ("rows", "box"),
    [
        ("0 0.5 0.5 1.0004 1.0004", (0, 0, 80, 40)),
        ("\n\n0 0.25 0.25 0.5 0.25 0.375 0.75\n\n", (20, 10, 40, 30)),
        ("\ufeff0.0\t0,5\t5e-1  0.5 .5 \r\n", (20, 10, 60, 30)),
        ("0 0.5 0.5 0.5 0.5 0.93", (20, 10, 60, 30)),
    ],
)
def test_rows(root, rows, box):
    write_yolo(root)
    write(root / "labels" / "c.txt", rows)
    assert boxes_of(read_dataset(root))["c.jpg"] == [("cat", *box)]


def test_keypoints_are_not_taken_for_a_polygon(root):
    write(write_yolo(root), f"train: images\nkpt_shape: [2, 2]\nnames: {CLASSES}")
    write(root / "labels" / "c.txt", "0 0.5 0.5 0.5 0.5 0.4 0.4 0.6 0.6")
    assert boxes_of(read_dataset(root))["c.jpg"] == [("cat", 20, 10, 60, 30)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0 40 20 10 10", "40 looks like pixels"),
        ("2 0.5 0.5 0.1 0.1", "the class id is '2', but the 2 names"),
        ("-1 0.5 0.5 0.1 0.1", "the class id is '-1'"),
        ("cat 0.5 0.5 0.1 0.1", "the class id is 'cat'"),
        ("0 0.5 0.5 0.1", "4 values"),
    ],
)
def test_bad_rows_are_refused_with_file_and_line(root, row, message):
    write_yolo(root)
    write(root / "labels" / "c.txt", f"\n{row}\n")
    with pytest.raises(GridsightError, match=f"c.txt:2: {message}"):
        read_dataset(root)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("data.yaml", "train: images\nnc: 3\nnames: [cat, dog]", "as '3', but names 2"),
        ("data.yaml", "train: images\nnames: {1: cat, 2: dog}", "numbers from 0 to 1"),
        ("data.yaml", "train: images\nnames:\n  0: cat\n  1: dog\n  1: newt", "data.yaml:5: .*'1' twice"),
        ("data.yaml", "train: images\nnames: [cat, dog", r"data.yaml:\d: is not valid YAML"),
        ("classes.txt", "cat\n\ndog", "classes.txt:2: a blank line"),
        ("notes.md", "", "need class names"),
    ],
)
def test_unusable_names_are_refused(root, name, text, message):
    write_yolo_rows(root / "labels")
    write(root / name, text)
    with pytest.raises(GridsightError, match=message):
        read_dataset(root)


def test_an_image_without_a_file_is_background_and_a_file_without_an_image_an_error(root):
    write_yolo(root)
    (root / "labels" / "c.txt").unlink()
    write(root / "labels" / "d.txt", "0 0.5 0.5 0.1 0.1")
    assert boxes_of(read_dataset(root))["c.jpg"] == []
    assert problems_of(root) == [("unreadable", "d.txt", 1), ("unlabelled", "c.jpg", 0)]


def test_a_split_without_any_label_file_is_refused(export):
    shutil.rmtree(export / "valid" / "labels")
    write(export / "data.yaml", f"train: train/images\nval: valid/images\nnames: {CLASSES}")
    with pytest.raises(GridsightError, match="no image of 'val' has a label file"):
        read_dataset(export)


def test_aquarium(shared):
    dataset = read_dataset(shared / "aquarium")
    assert {name: len(split) for name, split in dataset.splits.items()} == {"train": 448, "val": 127}
    rows = sum(len(path.read_text().splitlines()) for path in (shared / "aquarium/valid/labels").iterdir())
    assert (len(dataset.classes), len(dataset.splits["val"].boxes)) == (7, rows)


@pytest.mark.parametrize(
    "row",
    [
        "0 0.5 0.5 0.5 0.5 0.45 0.45 2 0.55 0.45 2 0.55 0.55 1 0 0 0",
        "0 0.5 0.5 0.5 0.5 0.45 0.45 1",
        "0 0.5 0.5 0.5 0.5 0.93 1",
        "0 0.5 0.5 0.5 0.5 17",
        "0 1 0.5 0.5 0.5 0.5",
    ],
)
def test_poses_and_tracks_give_their_box(root, row):
    write_yolo(root)
    write(root / "labels" / "c.txt", row)
    assert boxes_of(read_dataset(root))["c.jpg"] == [("cat", 20, 10, 60, 30)]


def test_keypoints_without_flags_are_not_taken_for_polygons(root):
    config = write_yolo(root)
    write(root / "labels" / "c.txt", "0 0.5 0.5 0.5 0.5 0.4 0.4 0.6 0.7\n" * 5)
    with pytest.raises(GridsightError, match="a polygon or a box with keypoints"):
        read_dataset(root)
    write(config, config.read_text() + "task: segment")
    assert boxes_of(read_dataset(root))["c.jpg"][0] == ("cat", 32, 16, 48, 28)


@pytest.mark.parametrize("config", ["classes.txt", "data.yaml"])
@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("license_plate_1.jpg", "license_plate_1.txt"),
        ("license.jpg", "license.txt"),
        ("a.webp.jpg", "a.webp.txt"),
        ("a.jpg", "a.jpg.txt"),
        ("vis_à_bois.jpg", "vis_%C3%A0_bois.txt"),
        ("test_1.jpg", "test_1.txt"),
    ],
)
def test_odd_names_are_paired(tmp_path, config, image, label):
    save_images(tmp_path / "images", [image])
    write(tmp_path / "labels" / label, "0 0.5 0.5 0.5 0.5")
    write(tmp_path / "labels" / "README.txt", "Boxes of cats")
    write(tmp_path / config, "cat" if config == "classes.txt" else "train: images\nnames: [cat]")
    dataset = fitted(index_dataset(tmp_path, with_test=False))
    assert (boxes_of(dataset), dataset.problems) == ({image: [("cat", 20, 10, 60, 30)]}, ())


def test_a_yaml_that_lists_images_and_only_counts_the_classes(root):
    write(write_yolo(root), "train:\n  - images/b.jpg\nnc: 2")
    assert boxes_of(read_dataset(root)) == {"b.jpg": [("1", 0, 0, 20, 10)]}


def test_a_labelled_split_that_the_yaml_does_not_list(export):
    (export / "valid").rename(export / "test")
    path = write(export / "data.yaml", f"train: train/images\nnames: {CLASSES}")
    for data in (export, path):
        [problem] = read_dataset(data).problems
        assert "data.yaml does not list it: add `test: test`" in problem.message
