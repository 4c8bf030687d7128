import re
from pathlib import Path

import pytest

from gridsight.data import read_dataset
from tests.data.examples import boxes_of, classes_of, save_image, save_images, write

PAGE = (Path(__file__).parents[2] / "docs" / "formats.md").read_text(encoding="utf-8")


def example(start):
    blocks = re.findall(r"^```\w*\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    return next(block for block in blocks if block.startswith(start))


@pytest.mark.parametrize(
    "files",
    [
        {"boxes.csv": "filename,"},
        {"train/images/a.xml": "<annotation>"},
        {"labels.json": "{\n"},
        {"train/images/a.json": '{"imagePath"'},
        {"export.json": '[{"data"'},
        {"via.json": '{"a.jpg"'},
        {"via.csv": "filename,region"},
        {"createml.json": '[{"image"'},
        {"train/label_2/a.txt": "cat 0.00"},
        {"train/labelTxt/a.txt": "10 20"},
        {"boxes.csv": "image_id,bbox"},
        {"boxes.csv": "ImageID"},
        {"boxes.csv": "images/a.jpg,"},
        {"data.yaml": "# data.yaml", "train/labels/a.txt": "0 "},
        {"cvat.xml": "<annotations>"},
    ],
)
def test_each_example_is_the_same_cat(tmp_path, files):
    save_image(tmp_path / "train" / "images" / "a.jpg", (640, 480))
    (tmp_path / "valid" / "images").mkdir(parents=True)
    for name, start in files.items():
        write(tmp_path / name, example(start))
    assert boxes_of(read_dataset(tmp_path))["a.jpg"] == [("cat", 10, 20, 110, 220)]


@pytest.mark.parametrize(
    ("name", "start", "expected"),
    [
        ("a.txt", "images/007", {"007.jpg": {"0"}, "008.jpg": {"1"}}),
        ("a.csv", "image,label\n", {"007.jpg": {"golden retriever"}}),
        ("a.csv", "image,labels", {"007.jpg": {"rust", "scab"}, "008.jpg": set()}),
        ("a.csv", "image,site", {"007.jpg": {"cat", "dog"}, "008.jpg": set()}),
        ("a.csv", "annotation_id", {"a.jpg": {"cat"}}),
    ],
)
def test_the_examples_for_classification(tmp_path, name, start, expected):
    save_images(tmp_path / "images", expected)
    assert classes_of(read_dataset(write(tmp_path / name, example(start)))) == expected
