import pytest

from gridsight.core.errors import GridsightError
from gridsight.data import read_dataset
from tests.data.examples import (
    BOXES,
    boxes_of,
    edit,
    problems_of,
    save_image,
    save_images,
    voc_text,
    write,
    write_voc,
)


@pytest.fixture
def xml(root):
    return write_voc(root / "annotations") / "a.xml"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("<width>80", "<width>0"),
        ("<width>80", "<width>"),
        ("<width>80", "<width>20"),
        ("a.jpg", "b.jpg"),
        ("a.jpg", "a"),
        ("a.jpg", "a.png"),
        ("<filename>", r"<path>C:\old\b.jpg</path><filename>"),
        ("<xmin>10</xmin><ymin>5</ymin>", "<ymin> 5.0 </ymin><xmin>10</xmin>"),
        ("<name>cat", "<name>\n cat "),
        ("<name>", "<part><name>paw</name><bndbox><xmin>1</xmin></bndbox></part><name>"),
    ],
)
def test_untidy_files_read_as_the_clean_one(root, xml, old, new):
    edit(xml, old, new)
    dataset = read_dataset(root)
    assert boxes_of(dataset) == BOXES
    assert dataset.splits["all"].sizes.tolist() == [[80, 40]] * 3


def test_fractions_are_kept(root, xml):
    edit(xml, "<ymin>5<", "<ymin>5.7<")
    assert boxes_of(read_dataset(root))["a.jpg"][0] == ("cat", 10, 5.7, 30, 25)


def test_filename_pairs_an_xml_whose_stem_matches_nothing(root, xml):
    xml.rename(xml.with_name("0001.xml"))
    assert boxes_of(read_dataset(root)) == BOXES


def test_filename_tells_images_of_one_stem_apart(root, xml):
    save_image(root / "images" / "a.png")
    assert boxes_of(read_dataset(root)) == BOXES


def test_difficult_boxes_are_ignored_regions(root, xml):
    edit(xml, "<name>", "<difficult>1</difficult><name>")
    assert read_dataset(root).splits["all"].ignored.tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("labels", "images"),
    [
        ("Annotations", "JPEGImages"),
        ("annots", "images"),
        (".", "."),
        ("boxes", "photos"),
        ("x/labels", "x/images"),
    ],
)
def test_layouts(tmp_path, labels, images):
    save_images(tmp_path / images)
    write_voc(tmp_path / labels)
    assert boxes_of(read_dataset(tmp_path)) == BOXES


def test_folders_name_the_splits(tmp_path):
    for folder, name in [("Train", "a.jpg"), ("valid", "b.jpg")]:
        save_image(tmp_path / folder / "1.jpg")
        write_voc(tmp_path / folder, {"1.jpg": BOXES[name]})
    dataset = read_dataset(tmp_path)
    assert boxes_of(dataset, "train") == {"1.jpg": BOXES["a.jpg"]}
    assert boxes_of(dataset, "val") == {"1.jpg": BOXES["b.jpg"]}
    assert dataset.splits["val"][0].path.parent.name == "valid"


@pytest.mark.parametrize(
    "lists",
    [
        {"train": "a\n", "val": "b\n", "trainval": "a\nb\n", "test": "c\n", "cat_train": "a 1\nb -1\n"},
        {"trainval": "\ufeffa\r\n\r\nb", "val": "b.jpg\n", "test": "JPEGImages/c.jpg"},
    ],
)
def test_lists_name_the_splits(root, xml, lists):
    for name, text in lists.items():
        write(root / "ImageSets" / "Main" / f"{name}.txt", text)
    for data in (root, xml.parent):
        dataset = read_dataset(data)
        found = {split: list(boxes_of(dataset, split)) for split in dataset.splits}
        assert found == {"train": ["a.jpg"], "val": ["b.jpg"], "test": ["c.jpg"]}


def test_lists_and_files_that_disagree_are_reported(root, xml):
    write(root / "ImageSets" / "Main" / "train.txt", "a\nb\nd\n")
    assert problems_of(root, "malformed", "left_out") == [
        ("malformed", "train.txt", 3),
        ("left_out", "c.xml", 0),
    ]


def test_a_named_file_stands_alone(xml):
    assert boxes_of(read_dataset(xml)) == {"a.jpg": BOXES["a.jpg"]}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<xmin>10", "<xmin>ten", r"a.xml:3: <xmin> is 'ten'"),
        ("<xmin>10", "<xmin>nan", r"a.xml:3: <xmin> is 'nan'"),
        ("<xmin>10</xmin>", "", r"a.xml:3: <xmin> is missing"),
        ("<name>cat", "<name>", r"a.xml:3: the class has no name"),
        ("golden retriever", "R&D", r"a.xml:4: is not XML"),
    ],
)
def test_faults_are_refused_with_file_and_line(root, xml, old, new, message):
    edit(xml, old, new)
    with pytest.raises(GridsightError, match=message):
        read_dataset(root)


def test_an_emptied_file_is_a_fault_but_another_programs_xml_is_not(root, xml):
    write(xml, "")
    write(xml.with_name("settings.xml"), "<settings/>")
    assert problems_of(root, "malformed", "passed_over") == [("malformed", "a.xml", 1)]


def test_two_files_for_one_image_are_refused(root, xml):
    write(xml.with_name("a - Copy.xml"), voc_text("a.jpg", []))
    with pytest.raises(GridsightError, match="keep one of them"):
        read_dataset(root)


def test_a_missing_image_is_not_replaced_by_another_splits(tmp_path):
    for split in ("train", "val"):
        save_images(write_voc(tmp_path / split))
    (tmp_path / "train" / "a.jpg").unlink()
    assert problems_of(tmp_path, "unreadable") == [("unreadable", "a.xml", 3)]


def test_a_missing_image_is_not_replaced_by_its_mask(root, xml):
    (root / "images" / "a.jpg").unlink()
    save_image(root / "SegmentationClass" / "a.png")
    assert problems_of(root) == [
        ("unreadable", "a.xml", 3),
        ("unlabelled", "SegmentationClass", 0),
        ("absent_class", "set", 0),
    ]


def test_bccd(shared):
    dataset = read_dataset(shared / "bccd")
    assert {name: len(split) for name, split in dataset.splits.items()} == {
        "train": 205,
        "val": 87,
        "test": 72,
    }
    assert sum(len(split.boxes) for split in dataset.splits.values()) == 4888 - 2


@pytest.mark.parametrize(
    "box",
    [
        "<bndbox><xmin>10</xmin><ymin>15</ymin><xmax>40</xmax><ymax>25</ymax></bndbox>"
        "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>",
        "<robndbox><cx>25</cx><cy>20</cy><w>30</w><h>10</h><angle>1.570796</angle></robndbox>",
    ],
)
def test_rotated_boxes(xml, box):
    write(xml, f"<annotation><object><name>cat</name>{box}</object></annotation>")
    assert boxes_of(read_dataset(xml)) == {"a.jpg": [("cat", 20, 5, 30, 35)]}


def test_a_declared_encoding_is_followed(xml):
    text = '<?xml version="1.0" encoding="GB2312"?>' + voc_text("a.jpg", [("螺母", 1, 2, 3, 4)])
    assert read_dataset(write(xml, text.encode("gb2312"))).classes == ("螺母",)
    with pytest.raises(GridsightError, match="save it as UTF-8"):
        read_dataset(write(xml, text.replace("GB2312", "ANSI")))
