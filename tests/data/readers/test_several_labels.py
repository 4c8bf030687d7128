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
        ("a.jpg,1,0\n" * 100 + "b.jpg,2,0\n", "102.*'cat' is '2', not 0 or 1"),
        ("a.jpg,1,0\nb.jpg,1\n", "this row only 2"),
    ],
    ids=["another column", "a count", "short row"],
)
def test_any_other_value_is_named(rows, message, tmp_path):
    with pytest.raises(GridsightError, match=message):
        labels_in(tmp_path, "image,cat,dog\n" + rows)


def test_an_empty_cell_among_lists_is_an_image_with_none_of_the_classes(tmp_path):
    assert labels_in(tmp_path, "image,tags\na.jpg,\nb.jpg,cat|dog\n") == [set(), {"cat", "dog"}]


def test_a_row_per_label_is_not_taken_for_single_labels(tmp_path):
    with pytest.raises(GridsightError, match="3 rows give an image a second class"):
        labels_in(tmp_path, "image,label\n" + "".join(f"{name}.jpg,cat\n{name}.jpg,dog\n" for name in "abc"))


def test_notes_on_the_images_do_not_silently_replace_class_folders(tmp_path):
    save_images(tmp_path, ["cat/a.jpg", "dog/b.jpg"])
    notes = write(tmp_path / "notes.csv", "filename,blurred,verified\na.jpg,0,1\nb.jpg,1,1\n")
    with pytest.raises(GridsightError, match="name this file, or move it away"):
        read_dataset(tmp_path)
    assert read_dataset(notes).classes == ("blurred", "verified")


@pytest.mark.parametrize(
    "cells",
    [
        ["\"['rust', 'scab']\"", "['rust']", "[]"],
        ['"[""rust"", ""scab""]"', '"[""rust""]"', "[]"],
        ["['rust' 'scab']", "[rust]", "[]"],
        ["rust|scab", "rust", "No Finding"],
    ],
)
def test_lists_as_programs_print_them(cells, tmp_path):
    rows = "".join(f"{name},{cell}\n" for name, cell in zip("abc", cells, strict=True))
    assert labels_in(tmp_path, "image,labels\n" + rows) == [{"rust", "scab"}, {"rust"}, set()]


def read_cells(folder, title, cells):
    save_images(folder, [f"{at}.jpg" for at in range(len(cells))])
    return read_dataset(
        write(
            folder / "a.csv",
            f"image,{title}\n" + "".join(f'{at},"{cell}"\n' for at, cell in enumerate(cells)),
        )
    )


@pytest.mark.parametrize(
    ("title", "cells", "classes"),
    [
        ("labels", ["rust", "scab", "rust scab", "scab mould"], 3),
        ("label", ["rust", "scab", "mould", "rust, scab", "scab, mould"], 3),
        ("target", ["16 0", "7 1 0", "5"], 5),
        ("label", ["orange", "juice", "orange juice", "green tea"], 4),
        ("labels", ["golden retriever", "tench, Tinca tinca", "cat"], 3),
        ("label", ["No Finding", "Mass"], 2),
        ("labels", [f"{rank} of {suit}" for rank in "AKQJ" for suit in ("clubs", "hearts", "spades")], 12),
        ("tags", ["clear road", "haze road", "clear water", "haze water", "clear road water"], 4),
    ],
)
def test_spaces_and_commas_separate_only_plain_combinations(tmp_path, title, cells, classes):
    assert len(read_cells(tmp_path, title, cells).classes) == classes


@pytest.mark.parametrize(
    ("cell", "message"),
    [("cat; maybe dog", "nearly every row has one"), ("[{'x': 1}]", "is data"), ("[0, 1, 0]", "is data")],
)
def test_one_odd_cell_is_named(tmp_path, cell, message):
    with pytest.raises(GridsightError, match=rf"a\.csv:6: .*{message}"):
        read_cells(tmp_path, "label", ["cat", "dog", "", "cat", cell])


def test_one_list_does_not_make_negatives_of_blank_rows(tmp_path):
    dataset = read_cells(tmp_path, "label", ["cat", "dog", "", "cat", "cat|dog"])
    assert [path.stem for path in dataset.splits["all"].paths] == ["0", "1", "3", "4"]
    assert [problem.kind.name for problem in dataset.problems] == ["CLASS_NAME", "UNLABELLED"]


def test_flags_among_notes_with_uncertain_cells(tmp_path):
    save_images(tmp_path, ["train/p0/v.jpg", "train/p1/v.jpg", "valid/p9/v.jpg"])
    header = "Path,Site,Years,Crack,Dent\n"
    write(
        tmp_path / "train.csv",
        header + "set/train/p0/v.jpg,north,12,1.0,-1.0\nset/train/p1/v.jpg,south,31,0.0,1.0",
    )
    write(tmp_path / "valid.csv", header + "set/valid/p9/v.jpg,north,1,1.0,")
    dataset = read_dataset(tmp_path)
    train = dataset.splits["train"]
    assert (dataset.classes, train.labels.tolist(), dataset.splits["val"].labels.tolist()) == (
        ("Crack", "Dent"),
        [0, 1],
        [0],
    )
    assert train.labelled(2).tolist() == [[True, False], [True, True]]
    assert "'Site', 'Years' are taken for notes" in dataset.problems[0].message


def test_minus_one_without_any_zero_means_no(tmp_path):
    assert labels_in(tmp_path, "image,cat,dog\na,1,-1\nb,-1,-1\n") == [{"cat"}, set()]
    assert read_dataset(tmp_path).splits["all"].label_sets is None


@pytest.mark.parametrize(
    ("title", "cells", "doubted"),
    [
        ("tags", ["clear primary", "clear primary water", "cloudy"], "clear primary water"),
        ("label", ["cat", "dog", "NA"], "NA"),
    ],
)
def test_a_doubtful_class_is_kept_and_reported(tmp_path, title, cells, doubted):
    dataset = read_cells(tmp_path, title, cells)
    assert set(dataset.classes) == set(cells)
    assert [problem.message.split("'")[1] for problem in dataset.problems] == [doubted]
