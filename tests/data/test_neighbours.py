"""Labels among the other files that people and tools leave with them."""

import pytest

from gridsight.core.text import spreadsheet_text
from gridsight.data import read_dataset, training_data
from gridsight.data.inputs import find_inputs
from tests.data.examples import labels_of, save_image, write


def write_yolo_labels(folder):
    write(folder / "classes.txt", "cat\n")
    for name in "abc":
        save_image(folder / "images" / f"{name}.jpg")
        write(folder / "labels" / f"{name}.txt", "0 0.5 0.5 0.2 0.2\n")


def names_by_split(dataset):
    return {name: [path.stem for path in split.paths] for name, split in dataset.splits.items()}


def test_a_note_of_the_classes_is_not_coco(tmp_path):
    write_yolo_labels(tmp_path)
    write(tmp_path / "notes.json", '{"categories": [{"id": 0, "name": "cat"}], "info": {}}')
    assert read_dataset(tmp_path).format == "yolo"


@pytest.mark.parametrize(("lists", "train"), [({"train": "a"}, ["a"]), ({}, ["a", "b"])])
def test_a_trainval_list_puts_no_validation_image_in_training(lists, train, tmp_path):
    write_yolo_labels(tmp_path)
    for split, names in {**lists, "trainval": "abc", "val": "c"}.items():
        write(tmp_path / f"{split}.txt", "".join(f"images/{name}.jpg\n" for name in names))
    assert names_by_split(read_dataset(tmp_path)) == {"train": train, "val": ["c"]}


def test_a_stray_image_does_not_undo_the_splits(tmp_path):
    images = ["train/a.jpg", "train/b.jpg", "val/c.jpg", "test/d.jpg", "late/e.jpg"]
    for image in images:
        save_image(tmp_path / image)
    write(
        tmp_path / "labels.csv",
        "image,label\n" + "".join(f"{image},{'dog' if 'b' in image else 'cat'}\n" for image in images),
    )
    assert names_by_split(training_data(tmp_path, seed=0).dataset) == {"train": ["a", "b", "e"], "val": ["c"]}


def test_a_runs_tables_are_not_labels(classifier, tmp_path):
    for table in classifier.folder.glob("report*"):
        write(tmp_path / "run" / table.name, table.read_bytes())
    for name in ("cat", "dog"):
        save_image(tmp_path / name / f"{name}.jpg")
    assert labels_of(read_dataset(tmp_path)) == {"cat.jpg": "cat", "dog.jpg": "dog"}


def test_text_that_was_guarded_for_a_spreadsheet_reads_back_as_it_was(tmp_path):
    labels = {"-1.jpg": "+ve", "2.jpg": "'tis"}
    for image in labels:
        save_image(tmp_path / image)
    rows = "".join(",".join(map(spreadsheet_text, row)) + "\n" for row in labels.items())
    assert labels_of(read_dataset(write(tmp_path / "labels.csv", "image,label\n" + rows))) == labels


def test_a_name_that_starts_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_image(tmp_path / "~scan.jpg")
    assert [path.name for path in find_inputs(["~scan.jpg"])] == ["~scan.jpg"]
