import csv
import json

import numpy as np
import pytest
from pycocotools.coco import COCO

from gridsight.core.errors import GridsightError
from gridsight.core.results import Classification, Detections, Failure
from gridsight.data import read_dataset
from gridsight.writers import coco_writer, crop_writer, csv_writer, voc_writer, yolo_writer
from tests.data.examples import (
    BOXES,
    CLASSES,
    HEIGHT,
    WIDTH,
    boxes_of,
    coco_document,
    save_images,
    write,
    write_coco,
)


def detections(path, rows):
    labels = [row[0] for row in rows]
    indices = np.array([CLASSES.index(label) if label in CLASSES else 9 for label in labels], np.int64)
    boxes = np.array([row[1:] for row in rows], np.float32).reshape(-1, 4)
    return Detections(
        path, np.array(labels, str), indices, np.full(len(rows), 0.5, np.float32), boxes, WIDTH, HEIGHT
    )


def classified(path, label):
    return Classification(path, np.array([label, "other"]), np.arange(2), np.array([0.75, 0.25], np.float32))


def run(writer, results):
    with writer as write_one:
        for result in results:
            write_one(result)


@pytest.fixture
def images(root):
    return [root / "images" / name for name in BOXES]


@pytest.fixture
def results(images):
    return [detections(path, BOXES[path.name]) for path in images]


@pytest.mark.parametrize("format", ["voc", "yolo", "csv"])
def test_what_is_written_reads_back_as_a_dataset(tmp_path, images, results, format):
    out = tmp_path / "out" / ("found.csv" if format == "csv" else "found")
    writers = {
        "voc": voc_writer(out, images),
        "yolo": yolo_writer(out, images, CLASSES),
        "csv": csv_writer(out, "detection"),
    }
    run(writers[format], results)
    dataset = read_dataset(out, images[0].parent)
    assert (dataset.format, boxes_of(dataset), dataset.problems) == (format, BOXES, ())


def test_csv_cells_are_never_formulas(tmp_path):
    labels = ["=1+1", "+x", "-x", "@x", 'a "b", c', "고양이"]
    results = [
        *(classified("=a.jpg", label) for label in labels),
        Failure("b.jpg", "b.jpg: the file is empty"),
    ]
    run(csv_writer(tmp_path / "out.csv", "classification"), results)
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        *rows, failed = csv.DictReader(file)
    assert [row["label"] for row in rows] == ["'=1+1", "'+x", "'-x", "'@x", 'a "b", c', "고양이"]
    assert (rows[0]["image"], float(rows[0]["score"])) == ("'=a.jpg", 0.75)
    assert failed == {"image": "b.jpg", "label": "", "score": "", "error": "b.jpg: the file is empty"}


def test_predictions_saved_in_a_dataset_are_not_taken_for_its_labels(tmp_path):
    save_images(tmp_path, ["cat/a.jpg", "dog/b.jpg"])
    run(csv_writer(tmp_path / "out.csv", "classification"), [classified(tmp_path / "cat" / "a.jpg", "dog")])
    assert read_dataset(tmp_path).format == "folders"


def test_coco_results_have_the_datasets_own_ids(root, tmp_path, images, results, caplog):
    document = coco_document() | {"info": {}, "annotations": []}
    document["categories"] = [{"id": 90, "name": "cat"}, {"id": 7, "name": "golden retriever"}]
    for image in document["images"]:
        image.update(id=image["id"] + 2**40, file_name="old\\" + image["file_name"])
    truth = write(root / "labels.json", json.dumps(document))
    results[2] = detections(images[2], [("newt", 0, 0, 9, 9)])
    run(coco_writer(tmp_path / "out.json", images, truth), results)
    found = COCO(truth).loadRes(str(tmp_path / "out.json")).anns.values()
    assert [(box["image_id"] - 2**40, box["category_id"], box["bbox"], box["score"]) for box in found] == [
        (1, 90, [10, 5, 20, 20], 0.5),
        (1, 7, [40, 10, 40, 30], 0.5),
        (2, 7, [0, 0, 20, 10], 0.5),
    ]
    assert "has no category 'newt'" in caplog.text


@pytest.mark.parametrize(
    ("listed", "given", "message"),
    [
        (["a.jpg"], ["z.jpg"], "does not list"),
        (["x/a.jpg", "y/a.jpg"], ["z/a.jpg"], "could be 'x/a.jpg' or 'y/a.jpg'"),
        (["a.jpg"], ["x/a.jpg", "y/a.jpg"], "'a.jpg' could be"),
    ],
)
def test_coco_never_guesses_an_id(tmp_path, listed, given, message):
    truth = write_coco(tmp_path, {name: [] for name in listed})
    with pytest.raises(GridsightError, match=message):
        run(coco_writer(tmp_path / "out.json", [tmp_path / name for name in given], truth), [])


def test_earlier_predictions_are_replaced_but_labels_never(root, images, results):
    truth, table = write_coco(root), write(root / "labels.csv", "image,label\na,cat")
    for _ in range(2):
        run(csv_writer(root / "out.csv", "detection"), results)
        run(coco_writer(root / "out.json", images, truth), results)
    for writer in (csv_writer(table, "detection"), coco_writer(truth, images, truth)):
        with pytest.raises(GridsightError, match="is not replaced"):
            run(writer, results)
    for writer in (voc_writer(root / "images", images), yolo_writer(root, images, CLASSES)):
        with pytest.raises(GridsightError, match="not a new or empty folder"):
            run(writer, results)


def test_an_interrupted_run_leaves_no_file(tmp_path, results):
    def interrupted():
        yield results[0]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(csv_writer(tmp_path / "out" / "found.csv", "detection"), interrupted())
    assert list((tmp_path / "out").iterdir()) == []


def test_label_folders_mirror_subfolders_and_skip_failures(tmp_path):
    paths = [tmp_path / "in" / name for name in ("x/a.jpg", "y/a.jpg", "y/b.jpg")]
    run(
        voc_writer(tmp_path / "out", paths),
        [detections(paths[0], []), detections(paths[1], []), Failure(paths[2], "")],
    )
    written = sorted(path.relative_to(tmp_path / "out").as_posix() for path in tmp_path.rglob("*.xml"))
    assert written == ["x/a.xml", "y/a.xml"]


@pytest.mark.parametrize("names", [["a.jpg", "a.png"], ["classes.jpg"]])
def test_colliding_label_files_are_refused_first(tmp_path, names):
    with pytest.raises(GridsightError, match="rename one"):
        run(yolo_writer(tmp_path / "out", [tmp_path / name for name in names], CLASSES), [])


def test_a_classifier_has_no_boxes_to_write(tmp_path, images):
    with pytest.raises(GridsightError, match="a classifier gives none"):
        run(voc_writer(tmp_path / "out", images), [classified(images[0], "cat")])


def test_crops_are_a_dataset_but_not_a_class_of_the_one_around_them(tmp_path, images, results):
    save_images(tmp_path / "pets", ["cat/a.jpg", "dog/b.jpg"])
    run(crop_writer(tmp_path / "pets" / "crops", images), results)
    around = read_dataset(tmp_path / "pets")
    assert around.classes == ("cat", "dog")
    assert [problem.file.name for problem in around.problems] == ["crops"]
    assert set(read_dataset(tmp_path / "pets" / "crops").classes) == {
        row[0] for rows in BOXES.values() for row in rows
    }
