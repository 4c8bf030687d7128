import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridsight.api.check import check
from gridsight.core.errors import GridsightError
from gridsight.data import read_dataset
from tests.data.examples import (
    BOXES,
    CLASSES,
    HEIGHT,
    WIDTH,
    WRITERS,
    boxes_of,
    edit,
    problems_of,
    save_images,
    write,
)

every_format = pytest.mark.parametrize("format", WRITERS)
quick = settings(max_examples=30, derandomize=True, deadline=None, database=None)


def label_files(root):
    return sorted(path for path in root.rglob("*.*") if path.suffix != ".jpg")


@every_format
def test_the_format_is_recognised_from_the_folder_or_the_file(root, format):
    for data in (WRITERS[format](root), root):
        dataset = read_dataset(data)
        assert (dataset.format, dataset.task, dataset.problems) == (format, "detection", ())
        assert boxes_of(dataset) == BOXES


@every_format
def test_files_saved_on_windows(root, format):
    WRITERS[format](root)
    for path in label_files(root):
        write(path, "\ufeff" + path.read_text().replace("\n", "\r\n") + "\r\n")
    assert boxes_of(read_dataset(root)) == BOXES


@every_format
def test_images_that_lie_elsewhere(root, tmp_path, format):
    WRITERS[format](root)
    shutil.move(root / "images", tmp_path / "photos")
    with pytest.raises(GridsightError, match=r"--images|was not found; tried"):
        read_dataset(root)
    assert boxes_of(read_dataset(root, tmp_path / "photos")) == BOXES


@every_format
def test_nothing_is_written_and_edits_are_seen(root, format):
    WRITERS[format](root)
    before = {path: path.stat().st_mtime_ns for path in (root, *root.rglob("*"))}
    check(root)
    assert {path: path.stat().st_mtime_ns for path in (root, *root.rglob("*"))} == before
    edited = {**BOXES, "c.jpg": [("cat", 1, 2, 3, 4)]}
    WRITERS[format](root, edited)
    assert boxes_of(read_dataset(root)) == edited


def test_the_same_labels_in_two_formats_are_read_once(root):
    WRITERS["csv"](root)
    WRITERS["coco"](root)
    assert read_dataset(root).format == "coco"
    assert problems_of(root) == [("passed_over", "boxes.csv", 0)]


def test_different_labels_in_two_formats_need_a_choice(root):
    WRITERS["coco"](root)
    table = edit(WRITERS["csv"](root), "0,0,20,10", "0,0,25,10")
    with pytest.raises(
        GridsightError, match=r"labels\.json and .*boxes\.csv hold different labels \(first for b\.jpg"
    ):
        read_dataset(root)
    assert read_dataset(table).format == "csv"


def test_two_files_for_one_split_need_a_choice(root):
    write(root / "train.csv", "image,label\na,x")
    write(root / "train_v2.csv", "image,label\na,y")
    with pytest.raises(GridsightError, match="both label 'train': name the one to use"):
        read_dataset(root)


def test_a_path_that_is_no_dataset(root):
    with pytest.raises(GridsightError, match="nowhere: No such file"):
        read_dataset(root / "nowhere")
    with pytest.raises(GridsightError, match=r"a\.jpg: is not a label file"):
        read_dataset(root / "images" / "a.jpg")


@pytest.mark.parametrize("form", ["coco", "coco-large-ids/instances_v2.json", "darknet", "cvat"])
def test_voc100_is_the_same_in_every_format(shared, form):
    voc, other = (read_dataset(shared / "voc100" / name) for name in ("voc", form))
    expected, found = boxes_of(voc), boxes_of(other)
    assert (sum(map(len, found.values())), voc.splits["all"].ignored.sum()) == (273, 38)
    assert found.keys() == expected.keys()
    for name, boxes in expected.items():
        for label, *box in boxes:
            assert any(label == twin[0] and np.allclose(box, twin[1:], atol=1) for twin in found[name])


@st.composite
def labelled_boxes(draw):
    left, top = draw(st.integers(0, WIDTH - 2)), draw(st.integers(0, HEIGHT - 2))
    corner = draw(st.integers(left + 2, WIDTH)), draw(st.integers(top + 2, HEIGHT))
    return draw(st.sampled_from(CLASSES)), left, top, *corner


@pytest.fixture(scope="module", params=WRITERS)
def reused(request, tmp_path_factory):
    """A folder and a function that writes boxes to it, for hypothesis to use over and over."""
    root = tmp_path_factory.mktemp("reused")
    save_images(root / "images")
    return root, lambda boxes: WRITERS[request.param](root, boxes)


@quick
@given(st.fixed_dictionaries(dict.fromkeys(BOXES, st.lists(labelled_boxes(), max_size=4))))
def test_any_boxes_survive_any_format(reused, boxes):
    root, write_boxes = reused
    write_boxes(boxes)
    assert boxes_of(read_dataset(root)) == boxes


@settings(quick, max_examples=120)
@given(st.data())
def test_damage_gives_sound_boxes_or_one_line(reused, data):
    root, write_boxes = reused
    write_boxes(BOXES)
    path = data.draw(st.sampled_from(label_files(root)))
    content = path.read_bytes()
    at = data.draw(st.sampled_from(range(len(content) + 1)))
    junk = st.sampled_from([b"-", b"9999", b"e99", b"\n", b'"', b",", b"\0", b"/", b"\xff"]) | st.binary(
        max_size=4
    )
    write(path, content[:at] + data.draw(junk) + content[at + data.draw(st.sampled_from([0, 1, 5, 999])) :])
    try:
        splits, message = read_dataset(root).splits, ""
    except GridsightError as error:
        splits, message = {}, str(error)
    assert splits or (str(root) in message and "\n" not in message)
    for split in splits.values():
        assert (split.boxes >= 0).all()
        assert (split.boxes[:, :2] < split.boxes[:, 2:]).all()
        assert (split.boxes[:, 2:] <= split.sizes[split.owners()]).all()


def test_importing_is_cheap():
    code = "import sys, gridsight.data; print({'torch', 'yaml', 'rich', 'pillow_heif'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
