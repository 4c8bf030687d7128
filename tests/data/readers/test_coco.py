import json

import numpy as np
import pytest
from pycocotools.coco import COCO

from gridsight.api.check import check
from gridsight.core.errors import GridsightError
from gridsight.data import read_dataset
from tests.data.examples import (
    BOXES,
    CLASSES,
    boxes_of,
    coco_document,
    problems_of,
    save_image,
    save_images,
    write,
    write_coco,
)


def read(root, document):
    return read_dataset(write(root / "labels.json", json.dumps(document)))


@pytest.mark.parametrize(
    "renumber", [lambda id: id - 1, lambda id: id * 45, str, float, lambda id: 2**63 + id, "id-{}".format]
)
def test_ids_of_any_kind(root, renumber):
    document = coco_document()
    for record in (*document["images"], *document["categories"]):
        record["id"] = renumber(record["id"])
    for record in document["annotations"]:
        record.update(
            id=0, image_id=renumber(record["image_id"]), category_id=renumber(record["category_id"])
        )
    dataset = read(root, document)
    assert boxes_of(dataset) == BOXES
    assert list(dataset.classes) == CLASSES


def test_mixed_types_repeats_and_any_order(root):
    document = coco_document()
    document["annotations"][0].update(image_id="1", category_id="1", bbox=["10", "5", "20", "20"])
    document["annotations"].insert(1, document["annotations"].pop())
    document["images"].append(document["images"][0])
    document["categories"].reverse()
    dataset = read(root, document)
    assert boxes_of(dataset) == BOXES
    assert (len(dataset.splits["all"]), list(dataset.classes)) == (3, CLASSES)


def test_crowds_are_ignored_regions(root):
    document = coco_document()
    document["annotations"][1]["iscrowd"] = 1
    assert read(root, document).splits["all"].ignored.tolist() == [False, True, False]


def test_an_unused_parent_is_no_class_but_an_unused_leaf_is(root):
    document = coco_document()
    document["categories"].append({"id": 3, "name": "newt"})
    for category in document["categories"]:
        category["supercategory"] = "pets"
    document["categories"].append({"id": 0, "name": "pets", "supercategory": "none"})
    assert list(read(root, document).classes) == [*CLASSES, "newt"]


def test_a_file_in_each_splits_folder(tmp_path):
    for folder in ("train", "valid", "test"):
        save_images(tmp_path / folder)
        write_coco(tmp_path / folder, name="_annotations.coco.json")
    dataset = read_dataset(tmp_path)
    assert [split[0].path.parent.name for split in dataset.splits.values()] == ["train", "valid", "test"]
    assert boxes_of(dataset, "val") == BOXES


def test_the_official_layout(tmp_path):
    for split in ("train2017", "val2017"):
        save_images(tmp_path / split)
        write_coco(tmp_path / "annotations", name=f"instances_{split}.json")
        for other in ("captions", "person_keypoints"):
            write_coco(tmp_path / "annotations", {"a.jpg": []}, f"{other}_{split}.json")
    dataset = read_dataset(tmp_path)
    assert [split[0].path.parent.name for split in dataset.splits.values()] == ["train2017", "val2017"]
    assert boxes_of(dataset, "train") == BOXES

    alone = read_dataset(tmp_path / "annotations" / "instances_val2017.json")
    assert {sample.path.parent.name for sample in alone.splits["all"]} == {"val2017"}


def test_classes_in_another_order_match_by_name(root):
    write_coco(root, name="train.json")
    document = coco_document()
    for record in document["categories"]:
        record["id"] = 3 - record["id"]
    for record in document["annotations"]:
        record["category_id"] = 3 - record["category_id"]
    write(root / "val.json", json.dumps(document))
    assert boxes_of(read_dataset(root), "val") == BOXES


@pytest.mark.parametrize(
    "written", ["images\\1/a.jpg", "C:\\data\\images\\a.jpg", "/gone/a.jpg", "A.JPG", "a"]
)
def test_stale_paths_fall_back_to_a_unique_base_name(root, written):
    document = coco_document()
    document["images"][0]["file_name"] = written
    assert boxes_of(read(root, document)) == BOXES


def test_an_ambiguous_base_name_is_refused(root):
    save_image(root / "more" / "a.jpg")
    document = coco_document()
    document["images"][0]["file_name"] = "images\\1/a.jpg"
    with pytest.raises(GridsightError, match=r"labels\.json.*could be .*images/a\.jpg or .*more/a\.jpg"):
        read(root, document)


@pytest.mark.parametrize(
    ("section", "change", "message"),
    [
        ("images", {"id": 2}, "'a.jpg' and 'b.jpg' share the id"),
        ("categories", {"id": 2}, "'cat' and 'golden retriever' share the id"),
        ("annotations", {"image_id": 9}, r"annotations\[0\]: no image has the id '9'"),
        ("annotations", {"category_id": 9}, "no category has the id '9'"),
        ("annotations", {"bbox": [1, 2, 3]}, "length 4"),
        ("annotations", {"bbox": [1, 2, 3, 1e300]}, "not a number"),
    ],
)
def test_faults_are_refused(root, section, change, message):
    document = coco_document()
    document[section][0].update(change)
    with pytest.raises(GridsightError, match=message):
        read(root, document)


def test_broken_json_is_refused_with_its_line(root):
    write(root / "labels.json", '{\n"images": [\n{"id": 1,}]}')
    with pytest.raises(GridsightError, match=r"labels\.json:3: is not valid JSON"):
        read_dataset(root)


def test_the_file_decides_which_images_belong(root):
    path = write_coco(root, {"a.jpg": BOXES["a.jpg"]})
    assert list(boxes_of(read_dataset(root))) == ["a.jpg"]
    assert problems_of(root) == [("unlabelled", "b.jpg", 0), ("unlabelled", "c.jpg", 0)]
    assert problems_of(path) == []


def test_agrees_with_pycocotools(shared):
    path = shared / "voc100" / "coco" / "instances_default.json"
    reference, dataset = COCO(path), read_dataset(path)
    for image, sample in zip(reference.imgs.values(), dataset.splits["all"], strict=True):
        annotations = reference.imgToAnns[image["id"]]
        assert sample.path.name == image["file_name"]
        assert [dataset.classes[label] for label in sample.labels] == [
            reference.cats[annotation["category_id"]]["name"] for annotation in annotations
        ]
        sizes = np.hstack([sample.boxes[:, :2], sample.boxes[:, 2:] - sample.boxes[:, :2]])
        np.testing.assert_allclose(sizes, [annotation["bbox"] for annotation in annotations])


def test_cvats_rotations_and_masks(root):
    document = coco_document()
    document["annotations"][0].update(bbox=[10, 15, 30, 10], attributes={"occluded": False, "rotation": 90.0})
    document["annotations"][1].update(iscrowd=1, attributes={"occluded": False})
    dataset = read(root, document)
    assert boxes_of(dataset)["a.jpg"][0] == ("cat", 20, 5, 30, 35)
    assert not dataset.splits["all"].ignored.any()
    assert "CVAT marks every mask" in dataset.problems[0].message


def test_nothing_but_crowds_is_an_error(root):
    document = coco_document()
    for annotation in document["annotations"]:
        annotation["iscrowd"] = 1
    read(root, document)
    [problem] = check(root).problems
    assert (problem.level, "`iscrowd`" in problem.message) == ("error", True)


def test_an_empty_bbox_gives_way_to_the_polygon_or_is_left_out(root):
    document = coco_document()
    document["annotations"][0].update(bbox=[], segmentation=[[10, 5, 30, 5, 20, 25]])
    document["annotations"][2].update(bbox=[], segmentation=[])
    dataset = read(root, document)
    assert boxes_of(dataset) == {**BOXES, "b.jpg": []}
    assert [problem.message for problem in dataset.problems] == ["annotations[2] has no box, and is left out"]
