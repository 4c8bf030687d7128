import pytest

from gridsight.core.errors import GridsightError
from gridsight.data import read_dataset
from tests.data.examples import labels_of, problems_of, save_images, write


@pytest.mark.parametrize(
    "rows", ["images/a.jpg 0\nimages/b.jpg 1", "\ufeffimage\tlabel\r\na.jpg\t0\r\n\r\nb.jpg,\t1\r\n"]
)
def test_paths_and_numbers(root, rows):
    write(root / "train.txt", rows)
    assert labels_of(read_dataset(root), "train") == {"a.jpg": "0", "b.jpg": "1"}
    write(root / "classes.txt", "nut\nbolt\n")
    assert labels_of(read_dataset(root), "train") == {"a.jpg": "nut", "b.jpg": "bolt"}


def test_lists_win_over_folders_that_are_not_the_classes(tmp_path):
    save_images(tmp_path, ["cam1/a.jpg", "cam1/b b.jpg", "cam2/c.jpg", "cam2/d.jpg"])
    write(tmp_path / "train.txt", "cam1/a.jpg 0\ncam1/b b.jpg 1\ncam2/c.jpg 0\n")
    write(tmp_path / "val.txt", "cam2/d.jpg 1\n")
    dataset = read_dataset(tmp_path)
    assert labels_of(dataset, "train") == {"a.jpg": "0", "b b.jpg": "1", "c.jpg": "0"}
    assert labels_of(dataset, "val") == {"d.jpg": "1"}


def test_numbers_take_the_names_of_folders_that_agree_with_them(tmp_path):
    save_images(tmp_path, ["fruit/pear/a.jpg", "fruit/fig/b.jpg"])
    write(tmp_path / "train.txt", "fruit/pear/a.jpg, 0, 0\nfruit/fig/b.jpg, 1, 0\n")
    assert labels_of(read_dataset(tmp_path), "train") == {"a.jpg": "pear", "b.jpg": "fig"}


@pytest.mark.parametrize(
    "rows",
    ["a.jpg 0 1\nb.jpg 1 1", "a.jpg 0 1 0 0 1", "a.jpg 1,2,30,40,0", "a.jpg nut 1 2 30 40", "a.jpg 0.37"],
)
def test_flags_boxes_and_scores_are_not_taken_for_a_class(root, rows):
    write(root / "train.txt", rows)
    with pytest.raises(GridsightError, match=r"train\.txt.*save the list as CSV"):
        read_dataset(root)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("val/val_annotations.txt", "v0.jpg\tn01\t0\t0\t50\t30\nv1.jpg\tn02\t0\t0\t50\t30\n"),
        ("val_labels.csv", "image,label\nv0,n01\nv1,n02"),
    ],
)
def test_a_flat_val_beside_class_folders(tmp_path, name, text):
    save_images(
        tmp_path,
        ["train/n01/images/a.jpg", "train/n02/images/b.jpg", "val/images/v0.jpg", "val/images/v1.jpg"],
    )
    write(tmp_path / name, text)
    dataset = read_dataset(tmp_path)
    assert labels_of(dataset, "train") == {"a.jpg": "n01", "b.jpg": "n02"}
    assert labels_of(dataset, "val") == {"v0.jpg": "n01", "v1.jpg": "n02"}
    assert not problems_of(tmp_path, "unlabelled")


@pytest.mark.parametrize("pattern", ["train/{}.{}.jpg", "photos/{}_{}.jpg", "{} ({}).jpg"])
def test_classes_in_file_names(tmp_path, pattern):
    files = {pattern.format(name, number): name for name in ("wing_nut", "bolt") for number in (1, 2)}
    save_images(tmp_path, [*files, "test1/1.jpg"] if "train" in pattern else files)
    dataset = read_dataset(tmp_path)
    assert labels_of(dataset, *dataset.splits) == {path.split("/")[-1]: name for path, name in files.items()}
    assert "taken from its name" in dataset.problems[0].message


def test_the_names_that_cameras_give_are_no_classes(tmp_path):
    save_images(tmp_path, ["IMG_1.jpg", "IMG_2.jpg", "DSC_1.jpg", "DSC_2.jpg"])
    with pytest.raises(GridsightError, match=r"holds no label files.*To classify, put.*To detect, draw"):
        read_dataset(tmp_path)
