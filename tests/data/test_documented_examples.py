import re
from pathlib import Path

import pytest

from gridsight.data import read_dataset
from tests.data.examples import boxes_of, save_image, write

PAGE = (Path(__file__).parents[2] / "docs" / "formats.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "files",
    [
        {"boxes.csv": "filename,"},
        {"train/images/a.xml": "<annotation>"},
        {"labels.json": "{"},
        {"data.yaml": "# data.yaml", "train/labels/a.txt": "0 "},
        {"cvat.xml": "<annotations>"},
    ],
)
def test_each_example_is_the_same_cat(tmp_path, files):
    examples = re.findall(r"^```\w*\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
    save_image(tmp_path / "train" / "images" / "a.jpg", (640, 480))
    (tmp_path / "valid" / "images").mkdir(parents=True)
    for name, start in files.items():
        write(tmp_path / name, next(example for example in examples if example.startswith(start)))
    assert boxes_of(read_dataset(tmp_path))["a.jpg"] == [("cat", 10, 20, 110, 220)]
