import json
import math
import random

import pytest

from gridsight.core.errors import GridsightError
from gridsight.data import read_dataset
from tests.data import tools
from tests.data.examples import (
    BOXES,
    CLASSES,
    HEIGHT,
    WIDTH,
    boxes_of,
    classes_of,
    edit,
    problems_of,
    save_images,
    write,
)
from tests.data.tools import TOOLS, studio_annotation, studio_task, studio_value

every_tool = pytest.mark.parametrize("tool", TOOLS)


@every_tool
def test_the_export_is_recognised_also_as_windows_saves_it(root, tool):
    for data in (TOOLS[tool](root), root):
        dataset = read_dataset(data)
        assert (dataset.format, boxes_of(dataset)) == (tool.split()[0], BOXES)
    assert problems_of(root) == [("unlabelled", path.name, 0) for path in root.glob("via*")]
    for path in root.rglob("*.*"):
        if path.suffix != ".jpg":
            write(path, "\ufeff" + path.read_text().replace("\n", "\r\n") + "\r\n")
    assert boxes_of(read_dataset(root)) == BOXES


@every_tool
def test_another_encoding_gets_the_remedy(root, tool):
    TOOLS[tool](root)
    for path in root.rglob("*.*"):
        if path.suffix != ".jpg":
            write(path, path.read_text().encode("utf-16"))
    with pytest.raises(GridsightError, match="save it with the UTF-8 encoding"):
        read_dataset(root)


@every_tool
def test_random_boxes_survive(root, tool):
    chance = random.Random(0)

    def box():
        (left, right), (top, bottom) = (
            sorted(chance.sample(range(0, side + 1, 2), 2)) for side in (WIDTH, HEIGHT)
        )
        return chance.choice(CLASSES), left, top, right, bottom

    for _ in range(10):
        boxes = {name: [box() for _ in range(chance.randint(name == "c.jpg", 3))] for name in BOXES}
        TOOLS[tool](root, boxes)
        assert boxes_of(read_dataset(root)) == boxes


@every_tool
def test_folders_name_the_splits(tmp_path, tool):
    expected = {"train": BOXES, "valid": {"a.jpg": BOXES["b.jpg"]}}
    for split, boxes in expected.items():
        save_images(tmp_path / split / "images", boxes)
        TOOLS[tool](tmp_path / split, boxes)
    dataset = read_dataset(tmp_path)
    assert [boxes_of(dataset, split) for split in ("train", "val")] == list(expected.values())


@pytest.mark.parametrize(
    "write_labels", [lambda *given: tools.write_labelme(*given, "."), tools.write_via_json]
)
def test_batches_in_folders_are_not_classes(tmp_path, write_labels):
    for day in ("monday", "tuesday"):
        save_images(tmp_path / day)
        write_labels(tmp_path / day, BOXES)
    dataset = read_dataset(tmp_path)
    assert (list(dataset.classes), len(dataset.splits["all"]), len(dataset.splits["all"].boxes)) == (
        CLASSES,
        6,
        6,
    )


def test_labelme_shapes(root):
    shapes = [
        ("cat", "circle", [[20, 20], [23, 24]]),
        ("cat", "polygon", [[1, 1], [5, 1], [3, 4]], {"group_id": 7}),
        ("cat", "polygon", [[11, 1], [15, 1], [13, 9]], {"group_id": 7}),
        ("cat", "mask", [[30, 10], [39, 19]]),
        ("cat", "point", [[3, 3]]),
        ("__ignore__", "rectangle", [[50, 0], [60, 9]]),
    ]
    dataset = read_dataset(write(root / "images" / "a.json", tools.labelme_text("..\\old\\b.jpg", shapes)))
    corners = [(15, 15, 25, 25), (1, 1, 15, 9), (30, 10, 40, 20), (50, 0, 60, 9)]
    assert boxes_of(dataset) == {"a.jpg": [("cat", *box) for box in corners]}
    assert dataset.splits["all"].ignored.tolist() == [False, False, False, True]
    assert [problem.kind.name for problem in dataset.problems] == ["LEFT_OUT"]


def test_labelme_flags_are_classes(root):
    for name, chosen in [("a", "cat"), ("b", "dog"), ("c", None)]:
        flags = {flag: flag == chosen for flag in ("__ignore__", "cat", "dog")}
        write(root / "images" / f"{name}.json", tools.labelme_text(f"{name}.jpg", [], flags=flags))
    assert classes_of(read_dataset(root)) == {"a.jpg": {"cat"}, "b.jpg": {"dog"}}


def test_a_damaged_file_among_sound_ones_is_a_fault(root):
    write(tools.write_labelme(root) / "a.json", "")
    assert problems_of(root, "malformed") == [("malformed", "a.json", 0)]


def studio(root, *tasks):
    return read_dataset(write(root / "export.json", json.dumps(tasks)))


def test_label_studio_shapes_turn_clockwise_about_their_corner(root):
    values = [
        studio_value("cat", 30, 10, 50, 15, rotation=90),
        {"x": 50, "y": 50, "radiusX": 12.5, "radiusY": 10, "rotation": 90, "ellipselabels": ["cat"]},
        {"points": [[10, 10], [50, 25], [25, 50]], "polygonlabels": ["cat"]},
        {"x": 50, "y": 50, "width": 0.3, "keypointlabels": ["nose"]},
    ]
    corners = [(25, 10, 30, 30), (36, 10, 44, 30), (8, 4, 40, 20)]
    assert boxes_of(studio(root, studio_task("a.jpg", studio_annotation(values)))) == {
        "a.jpg": [("cat", *box) for box in corners]
    }


def test_label_studio_skips_and_second_opinions(root):
    old, new = (
        studio_annotation([studio_value("cat", 0, 0, side, 8)], updated_at=f"202{side}") for side in (4, 8)
    )
    skipped = studio_annotation([], was_cancelled=True)
    dataset = studio(
        root, studio_task("a.jpg", new, old), studio_task("b.jpg", skipped), studio_task("c.jpg")
    )
    assert boxes_of(dataset) == {"a.jpg": [("cat", 0, 0, 8, 8)]}
    assert [problem.kind.name for problem in dataset.problems] == ["LEFT_OUT", "UNLABELLED", "UNLABELLED"]


def test_label_studio_choices(root):
    expected = {"a.jpg": {"cat"}, "b.jpg": {"cat", "dog"}}
    tasks = (
        studio_task(name, studio_annotation([{"choices": sorted(some)}])) for name, some in expected.items()
    )
    assert classes_of(studio(root, *tasks)) == expected
    rows = [
        ["annotation_id", "annotator", "choice", "image", "source"],
        [1, 1, "cat", "a.jpg", "web"],
        [2, 1, json.dumps({"choices": ["cat", "dog"]}), "b.jpg", "web"],
        ["", "", "", "c.jpg", "web"],
    ]
    assert classes_of(read_dataset(write(root / "export.csv", tools.table(rows, delimiter=";")))) == expected


def test_via_projects_shapes_and_attributes(root):
    shapes = [
        {"name": "polygon", "all_points_x": [1, 9, 5], "all_points_y": [2, 2, 8]},
        {"name": "circle", "cx": 20, "cy": 20, "r": 5},
        {"name": "ellipse", "cx": 40, "cy": 20, "rx": 10, "ry": 4, "theta": math.pi / 2},
    ]

    def read(attributes):
        regions = {
            str(at): {"shape_attributes": one, "region_attributes": attributes}
            for at, one in enumerate(shapes)
        }
        project = {"_via_settings": {}, "_via_img_metadata": tools.via_images({"a.jpg": regions})}
        return read_dataset(write(root / "project.json", json.dumps(project)))

    corners = [(1, 2, 9, 8), (15, 15, 25, 25), (36, 10, 44, 30)]
    assert boxes_of(read({"class": {"cat": True}, "pose": "sitting"})) == {
        "a.jpg": [("cat", *box) for box in corners]
    }
    assert read({}).classes == ("object",)
    with pytest.raises(GridsightError, match="rename one to 'class'"):
        read({"animal": "cat", "pose": "sitting"})


def test_createml_with_a_file_per_image(root):
    for name, rows in BOXES.items():
        tools.write_createml(root / "images", {name: rows}, name.replace("jpg", "json"))
    assert boxes_of(read_dataset(root)) == BOXES


def test_kitti_dont_care_is_ignored_for_every_class(tmp_path):
    for folder in ("training/image_2", "training/image_3", "testing/image_2"):
        save_images(tmp_path / folder)
    TOOLS["kitti"](tmp_path / "training", BOXES | {"c.jpg": [("DontCare", 1, 1, 9, 9)]})
    dataset = read_dataset(tmp_path)
    assert boxes_of(dataset, "train")["c.jpg"] == [(name, 1, 1, 9, 9) for name in CLASSES]
    assert dataset.splits["train"].ignored.sum() == 2


def test_dota_beside_a_yaml_and_with_difficult_objects(root):
    edit(TOOLS["dota"](root) / "b.txt", "retriever 0", "retriever 1")
    write(root / "data.yaml", f"train: ../images\nnc: 2\nnames: {CLASSES}")
    dataset = read_dataset(root)
    assert (boxes_of(dataset), dataset.problems) == (BOXES, ())
    assert dataset.splits["all"].ignored.tolist() == [False, False, True]


def test_open_images_codes_get_their_names(root):
    TOOLS["csv of Open Images"](root, {"a.jpg": [("/m/01yrx", 10, 5, 30, 25)]})
    write(root / "class-descriptions-boxable.csv", "/m/01yrx,Cat\n/m/0bt9lr,Dog\n")
    assert boxes_of(read_dataset(root)) == {"a.jpg": [("Cat", 10, 5, 30, 25)]}
