import pytest
from PIL import Image

from gridsight.api.check import check
from gridsight.core.errors import GridsightError
from tests.data.examples import (
    BOXES,
    edit,
    problems_of,
    save_image,
    save_images,
    write,
    write_coco,
    write_voc,
)


def test_copies_within_and_across_splits_and_classes(tmp_path):
    save_images(tmp_path, ["train/dog/e.png", "val/dog/f.png"])
    for name in ["train/cat/a.png", "train/cat/b.png", "train/dog/c.png"]:
        original = save_image(tmp_path / name, seed=1)
    (tmp_path / "val" / "cat").mkdir()
    with Image.open(original) as image:
        image.save(tmp_path / "val" / "cat" / "d.bmp")
    assert problems_of(tmp_path) == [("copy", "b.png", 0), ("conflict", "c.png", 0), ("leak", "d.bmp", 0)]


def test_truncated_and_empty_images_are_errors(tmp_path):
    save_images(tmp_path / "cat")
    save_images(tmp_path / "dog")
    write(tmp_path / "cat" / "a.jpg", (tmp_path / "cat" / "a.jpg").read_bytes()[:-300])
    write(tmp_path / "cat" / "b.jpg", "")
    assert problems_of(tmp_path) == [("unreadable", "a.jpg", 0), ("unreadable", "b.jpg", 0)]
    assert not check(tmp_path).ok


def test_classes_that_a_split_lacks(tmp_path):
    save_images(tmp_path, ["train/cat/a.jpg", "train/dog/b.jpg", "val/cat/c.jpg", "val/Dog/d.jpg"])
    assert [(problem.level, problem.message) for problem in check(tmp_path).problems] == [
        ("error", "class 'Dog' is in 'val' but not in 'train': correct its name, or give it training images"),
        ("warning", "'Dog' and 'dog' are read as two classes"),
        ("warning", "class 'dog' is in 'train' but not in 'val'"),
    ]


def test_every_faulty_line_is_listed(root):
    folder = write_voc(root / "annotations")
    edit(edit(folder / "a.xml", "<xmin>10", "<xmin>?"), "<xmin>40", "<xmin>?")
    edit(folder / "b.xml", "</annotation>", "")
    assert problems_of(root, "malformed") == [
        ("malformed", "a.xml", 3),
        ("malformed", "a.xml", 4),
        ("malformed", "b.xml", 5),
    ]


def test_a_box_given_twice(root):
    write_voc(root / "annotations", {**BOXES, "b.jpg": BOXES["b.jpg"] * 2})
    assert problems_of(root) == [("repeated_box", "b.xml", 4)]


def test_tiny_objects_get_advice(tmp_path):
    save_image(tmp_path / "a.jpg", (1200, 1200))
    write_voc(tmp_path, {"a.jpg": [("cat", x, 0, x + 12, 12) for x in range(300)]})
    (small,) = (
        problem.message for problem in check(tmp_path).problems if problem.kind.name == "HARD_TO_DETECT"
    )
    assert "--size 1600" in small


def test_counts_and_box_sizes(root):
    report = check(write_coco(root, {**BOXES, "c.jpg": [("cat", 0, 0, 4, 9), ("cat", 0, 0, 9, 9)]}))
    split = report.splits["all"]
    assert (split.images, split.boxes) == (3, 5)
    assert split.per_class == {"cat": (2, 3), "golden retriever": (2, 2)}
    assert (split.box_sides["min"], split.box_sides["max"]) == (6, 34.6)


def test_no_absurd_size_is_advised(tmp_path):
    save_image(tmp_path / "a.jpg", (400, 400))
    write_voc(tmp_path, {"a.jpg": [("cat", 2, 2, 2.5, 2.5)]})
    assert any("check the labels' units" in problem.message for problem in check(tmp_path).problems)


def test_check_does_not_send_the_user_to_check(tmp_path):
    for name in "ab":
        save_image(tmp_path / f"{name}.jpg")
        write(tmp_path / f"{name}.xml", "<annotation>")
    with pytest.raises(GridsightError, match=r"a\.xml:1: is not XML.*\(and 1 more such faults\)$"):
        check(tmp_path)
