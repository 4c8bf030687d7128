"""Every file that may hold labels is used or accounted for, and no name is taken for what it is not."""

import os
from pathlib import PureWindowsPath

import pytest
from PIL import Image

from gridsight.api.check import check
from gridsight.core.errors import GridsightError
from gridsight.data import names, read_dataset
from gridsight.data.index import index_dataset
from gridsight.writers.pictures import save_picture
from tests.data.examples import (
    BOXES,
    boxes_of,
    labels_of,
    problems_of,
    save_image,
    save_images,
    write,
    write_coco,
    write_csv,
    write_voc,
    write_yolo_rows,
)

PETS = {"a.jpg": "cat", "b.jpg": "dog"}


@pytest.fixture
def pets(tmp_path):
    save_images(tmp_path, [f"{label}/{name}" for name, label in PETS.items()])
    return tmp_path


def stems_by_split(dataset):
    return {name: sorted(path.stem for path in split.paths) for name, split in dataset.splits.items()}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("labels.xlsx", "PK", "is a spreadsheet: save it as CSV"),
        ("train.tfrecord", "\1", "is a TFRecord file"),
        ("cat/a.json", '{"objects": [{"classTitle": "nut"}]}', "holds Supervisely labels"),
        ("cat/a.txt", "nut 10 20 30 40", "may hold labels"),
        ("metadata.jsonl", '{"file_name": "cat/a.jpg", "kind": 3}', "may hold labels"),
        ("kinds.csv", "foto,sorte\na,nut\nb,bolt", "has no header"),
        ("cat/a.pts", "1 2", "may hold labels"),
        ("labels.txt", "a nut\nb bolt", "may hold labels"),
        ("val.txt", "cat/a.jpg", "lists images without classes"),
        ("gt/gt.txt", "1,1,10,20,30,40", "may hold labels"),
    ],
)
def test_unread_labels_keep_folders_from_being_classes(pets, name, text, message):
    path = write(pets / name, text)
    with pytest.raises(GridsightError, match=f"{path.name}: {message}.*move it out"):
        read_dataset(pets)


def test_files_that_hold_no_labels_do_not(pets):
    files = {
        "LICENSE.txt": "cat/a.jpg CC-BY by someone",
        "README.roboflow.txt": "Exported with a.jpg",
        "classes.txt": "cat\ndog",
        "label_map.csv": "id,name\n0,cat\n1,dog",
        "dataset-metadata.json": '{"title": "pets"}',
        "sample_submission.csv": "image,label\na.jpg,cat",
        "predictions.csv": "image,label,score,error\ncat/a.jpg,dog,0.9,",
        "val-label-errors.csv": "image,split,label,suggested,score\ncat/a.jpg,val,cat,dog,0.9",
        "cat/a.xmp": "<x/>",
        "test.txt": "to do",
        "notes.txt": "a.jpg is blurred",
        "notes.csv": "file,comment\ncat/a.jpg,blurred",
        "checksums.txt": "0cc175b9c0f1b6a831c399e269772661  cat/a.jpg",
        "annotation_guidelines.txt": "Put each photo in its folder.",
        "features.npy": "\1",
        "runs/pets/run.json": '{"data": "a.jpg"}',
        "runs/pets/mistakes.csv": "image,label\na.jpg,dog",
    }
    for name, text in files.items():
        write(pets / name, text)
    save_image(pets / "runs" / "pets" / "chart.png")
    (pets / "runs" / "pets-2").mkdir()
    for with_test in (True, False):
        dataset = index_dataset(pets, with_test=with_test)
        assert (labels_of(dataset), dataset.problems) == (PETS, ())


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("images/a.png", "masks/a.png"),
        ("sick/images/a.png", "sick/masks/a.png"),
        ("photos/a.png", "outlines/a.png"),
        ("sick/a.png", "sick/a_mask.png"),
        ("test/crack/a.png", "ground_truth/crack/b.png"),
    ],
)
def test_masks_are_no_class(tmp_path, photo, mask):
    save_images(tmp_path, [photo, "sound/c.png", mask])
    outline = Image.new("L", (80, 40))
    outline.paste(255, (10, 10, 30, 30))
    outline.save(tmp_path / mask)
    with pytest.raises(GridsightError, match=r"is a segmentation mask|may be a split"):
        read_dataset(tmp_path)


def test_faces_with_masks_are(tmp_path):
    save_images(tmp_path, ["with_mask/1.jpg", "without_mask/1.jpg"])
    assert read_dataset(tmp_path).classes == ("with_mask", "without_mask")


def test_a_single_class_is_an_error_with_the_next_step(tmp_path):
    save_images(tmp_path / "holiday")
    [problem] = check(tmp_path).problems
    assert problem.level == "error"
    assert "has one class, 'holiday'" in problem.message


def test_drawn_predictions_are_no_class(pets):
    for name in ("drawn/cat/a.jpg", "drawn/dog/b.png", "cat/z.jpg"):
        (pets / name).parent.mkdir(parents=True, exist_ok=True)
        save_picture(Image.new("RGB", (8, 8)), pets / name)
    assert labels_of(read_dataset(pets)) == PETS
    write(pets / "labels.csv", "image,label\na.jpg,x\nb.jpg,y")
    assert labels_of(read_dataset(pets)) == {"a.jpg": "x", "b.jpg": "y"}


@pytest.mark.parametrize("word", ["test_tube", "train_station", "freight_train", "dev_board", "train"])
@pytest.mark.parametrize("form", ["folders", "voc", "csv"])
def test_a_word_inside_a_name_is_no_split(tmp_path, word, form):
    images = [f"{folder}/{name}" for folder, name in zip([word, "bus", "car"], BOXES, strict=True)]
    save_images(tmp_path, images)
    if form == "voc":
        for image, (name, boxes) in zip(images, BOXES.items(), strict=True):
            write_voc((tmp_path / image).parent, {name: boxes})
    elif form == "csv":
        write(tmp_path / f"{word}s.csv", "image,label\n" + "".join(f"{one},{one[:-6]}\n" for one in images))
    assert stems_by_split(index_dataset(tmp_path, with_test=False)) == {"all": ["a", "b", "c"]}


@pytest.mark.parametrize(
    "folders", [("cars_train", "cars_test"), ("obj_train_data", "test_images"), ("train", "night_test")]
)
def test_it_is_one_beside_its_twin_or_among_filler(tmp_path, folders):
    for folder, name in zip(folders, BOXES, strict=False):
        save_images(write_voc(tmp_path / folder, {name: BOXES[name]}), [name])
    assert stems_by_split(read_dataset(tmp_path)) == {"train": ["a"], "test": ["b"]}


def test_a_folder_that_may_be_a_split_is_mentioned(tmp_path):
    for folder in ("monday", "night_test_shots"):
        save_images(write_voc(tmp_path / folder))
    assert problems_of(tmp_path) == [("doubtful", "night_test_shots", 0)]


def test_an_unreadable_table_beside_sound_labels_is_a_warning(root):
    write_voc(root / "annotations")
    write(root / "test.csv", "filename,part_type,xmin,xmax,ymin,ymax\na.jpg,nut,10,50,20,30")
    assert boxes_of(read_dataset(root)) == BOXES
    assert problems_of(root) == [("passed_over", "test.csv", 1)]


def write_split_tables(folder, **splits):
    return [
        write_csv(folder, {f"{stem}.jpg": BOXES[f"{stem}.jpg"] for stem in stems}).rename(
            folder / f"{name}_labels.csv"
        )
        for name, stems in splits.items()
    ]


def test_tables_that_only_add_splits_are_followed(root):
    write_voc(root / "annotations")
    write_split_tables(root / "data", all="abc", train="ac", test="b")
    assert stems_by_split(read_dataset(root)) == {"train": ["a", "c"], "test": ["b"]}
    assert stems_by_split(index_dataset(root, with_test=False)) == {"train": ["a", "c"]}
    assert not problems_of(root, "left_out")


def test_a_table_of_everything_does_not_put_test_images_in_training(root):
    write_split_tables(root, all="abc", test="b")
    assert stems_by_split(index_dataset(root, with_test=False)) == {"train": ["a", "c"]}


def test_the_choice_that_is_offered_keeps_the_splits(root):
    write_coco(root, {**BOXES, "b.jpg": []})
    tables = write_split_tables(root, train="ac", test="b")
    with pytest.raises(GridsightError, match=f"name {tables[0]} {tables[1]}"):
        read_dataset(root)
    dataset = read_dataset(tables)
    assert stems_by_split(dataset) == {"train": ["a", "c"], "test": ["b"]}
    assert dataset.splits["test"].label_sets is None


@pytest.mark.parametrize("form", ["voc", "yolo"])
def test_a_label_file_per_class(root, form):
    for label, *box in BOXES["a.jpg"]:
        folder, boxes = root / "labels" / label, {"a.jpg": [(label, *box)]}
        if form == "voc":
            write_voc(folder, boxes)
        else:
            write_yolo_rows(folder, boxes, [label])
            write(folder / "classes.txt", label)
    assert boxes_of(read_dataset(root))["a.jpg"] == BOXES["a.jpg"]


def test_two_versions_of_the_labels_are_not_added_up(root):
    for version in ("old", "new"):
        write_voc(root / "labels" / version)
    with pytest.raises(GridsightError, match="keep one of them"):
        read_dataset(root)


def test_names_that_are_not_utf8(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    save_images(folder, ["cat/a.jpg", "dog/b.jpg"])
    assert read_dataset(folder).name == "caf?"
    save_images(folder / folder.name)
    with pytest.raises(GridsightError, match=r"is not valid UTF-8.*rename it"):
        read_dataset(folder)


def test_folders_on_different_drives_share_nothing():
    assert names.common_folder(PureWindowsPath("C:/set/labels"), PureWindowsPath("D:/set/images")).parts == ()


def test_prose_that_mentions_an_image_is_no_list_of_classes(pets):
    write(pets / "diary.txt", "Shot in May.\nThe photo a.jpg is blurred\nMore to come.")
    with pytest.raises(GridsightError, match=r"diary\.txt: may hold labels"):
        read_dataset(pets)


def test_classes_that_are_named_like_splits_get_the_way_out(tmp_path):
    save_images(tmp_path, ["train_ticket/a.jpg", "valid_ticket/b.jpg", "bus_ticket/c.jpg"])
    with pytest.raises(GridsightError, match=r"train_ticket is taken for a split.*into train/"):
        read_dataset(tmp_path)
