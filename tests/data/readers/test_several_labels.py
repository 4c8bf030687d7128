import pytest

from gridsight import GridsightError
from gridsight.data import read_dataset
from tests.data.examples import problems_of, save_images, write


def labels_in(folder, text):
    save_images(folder)
    dataset = read_dataset(write(folder / "labels.csv", text).parent)
    return [{dataset.classes[label] for label in sample.labels} for sample in dataset.splits["all"]]


@pytest.mark.parametrize(
    "text",
    [
        "image,labels\na.jpg,top|long skirt\nb.jpg,top\n",
        "Image Index,Finding Labels,Patient Age\na.jpg,top ; long skirt;top,58\nb.jpg,top|,61\n",
        "Clothes, spring\n\nfilename, top, long skirt\na.jpg, 1, 1\nb.jpg, 1, 0\n",
        "\ufefflong skirt;top;id;\r\nTRUE;1.0;a;\r\n;TRUE;b;\r\n",
    ],
)
def test_labels_in_one_cell_or_in_a_column_each(text, tmp_path):
    assert labels_in(tmp_path, text) == [{"top", "long skirt"}, {"top"}]


def test_a_row_of_zeros_is_an_image_with_none_of_the_classes(tmp_path):
    assert labels_in(tmp_path, "image,cat,dog\na.jpg,0,1\nb.jpg,0,0\nc.jpg,1,1\n") == [
        {"dog"},
        set(),
        {"cat", "dog"},
    ]
    assert not problems_of(tmp_path)


def test_one_label_column_of_zeros_and_ones_is_two_classes(tmp_path):
    assert labels_in(tmp_path, "image,target,fold\na.jpg,0,1\nb.jpg,1,0\n") == [{"0"}, {"1"}]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.jpg,1,0\nb.jpg,1,N/A\n", "'dog' is 'N/A', not 0 or 1"),
        ("a.jpg,1,0\n" * 100 + "b.jpg,-1,0\n", "102.*'cat' is '-1', not 0 or 1"),
        ("a.jpg,1,0\nb.jpg,1\n", "this row only 2"),
    ],
    ids=["another column", "uncertain", "short row"],
)
def test_any_other_value_is_named(rows, message, tmp_path):
    with pytest.raises(GridsightError, match=message):
        labels_in(tmp_path, "image,cat,dog\n" + rows)


def test_an_empty_cell_among_lists_is_an_image_with_none_of_the_classes(tmp_path):
    assert labels_in(tmp_path, "image,tags\na.jpg,\nb.jpg,cat|dog\n") == [{"cat", "dog"}, set()]


def test_a_row_per_label_is_not_taken_for_single_labels(tmp_path):
    with pytest.raises(GridsightError, match="3 rows give an image a second class"):
        labels_in(tmp_path, "image,label\n" + "".join(f"{name}.jpg,cat\n{name}.jpg,dog\n" for name in "abc"))


def test_notes_on_the_images_do_not_silently_replace_class_folders(tmp_path):
    save_images(tmp_path, ["cat/a.jpg", "dog/b.jpg"])
    notes = write(tmp_path / "notes.csv", "filename,blurred,verified\na.jpg,0,1\nb.jpg,1,1\n")
    with pytest.raises(GridsightError, match="name this file, or move it away"):
        read_dataset(tmp_path)
    assert read_dataset(notes).classes == ("blurred", "verified")
