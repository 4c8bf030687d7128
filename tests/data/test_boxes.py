import numpy as np
import pytest
from PIL import Image, ImageOps

from gridsight.data import read_dataset
from tests.data.examples import WRITERS, boxes_of, problems_of, save_image, voc_text, write


def test_each_repair_is_made_and_told_with_its_line(root):
    boxes = [
        ("cat", 0, 0, 80, 40),
        ("cat", -5, 10, 90, 20),
        ("cat", 30, 25, 10, 5),
        ("cat", 7, 7, 7, 9),
        ("cat", 90, 0, 99, 9),
    ]
    path = write(root / "images" / "a.xml", voc_text("a.jpg", boxes, size=(160, 80)))
    assert boxes_of(read_dataset(path)) == {
        "a.jpg": [boxes[0], ("cat", 0, 10, 80, 20), ("cat", 10, 5, 30, 25)]
    }
    assert [(kind, line) for kind, _, line in problems_of(path)] == [
        ("wrong_size", 0),
        ("reordered", 5),
        ("clipped", 4),
        ("empty_box", 6),
        ("empty_box", 7),
    ]


@pytest.mark.parametrize("format", ["voc", "coco", "cvat", "csv"])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_in_the_stored_frame_turn_with_the_image(tmp_path, format, orientation):
    stored = np.zeros((40, 80), np.uint8)
    stored[5:25, 10:30] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(stored).save(tmp_path / "a.png", exif=exif)
    WRITERS[format](tmp_path, {"a.png": [("cat", 10, 5, 30, 25)]})
    with Image.open(tmp_path / "a.png") as image:
        expected = ImageOps.exif_transpose(image).getbbox()
    dataset = read_dataset(tmp_path)
    assert boxes_of(dataset) == {"a.png": [("cat", *expected)]}
    assert dataset.splits["all"].sizes.tolist() == [[40, 80]]
    assert [problem.kind.name for problem in dataset.problems] == ["TURNED"]


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize(("orientation", "stored"), [(3, (80, 40)), (6, (40, 80))])
def test_boxes_in_the_upright_frame_stay(tmp_path, format, orientation, stored):
    save_image(tmp_path / "images" / "a.jpg", stored, orientation=orientation)
    boxes = {"a.jpg": [("cat", 10, 5, 70, 25)]}
    dataset = read_dataset(WRITERS[format](tmp_path, boxes))
    assert (boxes_of(dataset), dataset.problems) == (boxes, ())
