import pytest

from gridsight.core.errors import GridsightError
from gridsight.data import read_dataset
from tests.data.examples import boxes_of, edit, labels_of, problems_of, write, write_cvat

EMPTY_IMAGE = '<image name="c.jpg" width="80" height="40">'


@pytest.mark.parametrize(
    ("shape", "box"),
    [
        ('<polygon label="cat" points="10.5,5;30,8;20,25"/>', (10.5, 5, 30, 25)),
        ('<box label="cat" xtl="30" ytl="15" xbr="50" ybr="25" rotation="90"/>', (35, 10, 45, 30)),
        ('<ellipse label="cat" cx="40" cy="20" rx="10" ry="5"/>', (30, 15, 50, 25)),
        ('<mask label="cat" rle="0, 12" left="3" top="4" width="4" height="3"/>', (3, 4, 7, 7)),
    ],
)
def test_a_shape_gives_its_enclosing_box(root, shape, box):
    edit(write_cvat(root), EMPTY_IMAGE, EMPTY_IMAGE + shape)
    assert boxes_of(read_dataset(root))["c.jpg"] == [("cat", *box)]


def test_shapes_without_area_are_reported(root):
    edit(write_cvat(root), EMPTY_IMAGE, EMPTY_IMAGE + '<points label="cat" points="1,2"/>')
    assert problems_of(root) == [("left_out", "annotations.xml", 10)]


def test_subsets_and_difficult_attributes(root):
    box = (
        '<box label="cat" xtl="1" ytl="1" xbr="9" ybr="9"><attribute name="difficult">true</attribute></box>'
    )
    edit(write_cvat(root), EMPTY_IMAGE, '<image name="c.jpg" subset="Validation">' + box)
    splits = read_dataset(root).splits
    assert (len(splits["train"]), splits["val"].ignored.tolist()) == (2, [True])


def test_tags_alone_are_classes(root):
    images = '<image name="a.jpg"><tag label="day"/></image><image name="b.jpg"><tag label="night"/></image>'
    dataset = read_dataset(write(root / "annotations.xml", f"<annotations>{images}</annotations>"))
    assert (dataset.task, labels_of(dataset)) == ("classification", {"a.jpg": "day", "b.jpg": "night"})


def test_an_image_may_have_several_tags(root):
    tags = "".join(f'<tag label="{name}"/>' for name in ("day", "rain", "day"))
    file = write(root / "annotations.xml", f'<annotations><image name="a.jpg">{tags}</image></annotations>')
    assert read_dataset(file).splits["all"].labels.tolist() == [0, 1]


def test_video_tracks_are_refused(root):
    edit(write_cvat(root), "</annotations>", '<track label="cat"/></annotations>')
    with pytest.raises(GridsightError, match=r"annotations\.xml:12: holds video tracks"):
        read_dataset(root)
