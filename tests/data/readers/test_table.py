import pytest

from gridsight.core.errors import GridsightError
from gridsight.data import read_dataset
from tests.data.examples import BOXES, boxes_of, labels_of, problems_of, save_image, save_images, write

LABELS = {"007.jpg": "golden retriever", "b.jpg": "010"}


@pytest.mark.parametrize(
    "text",
    [
        "image,label\n007.jpg,golden retriever\nb.jpg,010\n",
        "id, label\n007, golden retriever\nb , 010",
        "\ufeffFile Name;CLASS\r\n007.jpg;golden retriever\r\n;\r\nb.jpg;010\r\n",
        "label\tnotes\tfilename\ngolden retriever\ta, b\t007.jpg\n010\t\timages\\b.jpg\n",
        'Pets, by image\n\nsep=,\n,image,label,\n0,"007.jpg", "golden retriever",\n1,b.jpg,010,\n',
        "image,label\r007.jpg,golden retriever\rimage,label\rb.jpg,010\r",
        'image,label,notes\n007.jpg,golden retriever,"two\nlines"\nb.jpg,010\n',
        "007.jpg,golden\N{NO-BREAK SPACE}retriever\nb.jpg,010\n",
        "\n007.jpg,golden retriever\nb.jpg,010\n",
    ],
)
def test_a_row_per_image(tmp_path, text):
    save_images(tmp_path / "images", LABELS)
    write(tmp_path / "labels.csv", text)
    dataset = read_dataset(tmp_path)
    assert (dataset.task, labels_of(dataset)) == ("classification", LABELS)


@pytest.mark.parametrize(
    "text",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,80,40,cat,10.5,5,30,25",
        "Image;Label;X1;Y1;X2;Y2\na;cat;10,500;5;30;25",
        "filename,width,height,class,x0,y0,x1,y1\na.jpg,80,40,cat,10.5,5,30,25",
        "filename,class,startX,startY,endX,endY\na.jpg,cat,10.5,5,30,25",
        "sep=;\na.jpg;10,5;5;30;25;cat;",
        "patientId,x,y,width,height,Target\na,10.5,5,19.5,20,cat",
        "image,label,bbox_xyxy\na.jpg,cat,(10.5 5 30 25)",
        'path,name,left,top,right,bottom\nimages/a.jpg,cat,"10,5",5,30,25',
        "image,label,x,y,width,height\na.jpg,cat,10.5,5,19.5,20",
        "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height\n"
        "cat,10.5,5,19.5,20,a.jpg,80,40",
        "image,class,x_center (px),y_center (px),w,h,width,height\na.jpg,cat,20.25,15,19.5,20,80,40",
    ],
)
def test_a_row_per_box(root, text):
    dataset = read_dataset(write(root / "boxes.csv", text))
    assert (boxes_of(dataset), dataset.problems) == ({"a.jpg": [("cat", 10.5, 5, 30, 25)]}, ())


@pytest.mark.parametrize("written", ["1,234.5", "1.234,5", "1\N{NO-BREAK SPACE}234,5", "1'234.5"])
def test_thousands_separators_that_cannot_be_decimal_marks(tmp_path, written):
    save_image(tmp_path / "a.jpg", (1300, 8))
    write(tmp_path / "boxes.tsv", f"image\tlabel\tx1\ty1\tx2\ty2\na\tcat\t0\t0\t{written}\t8")
    assert boxes_of(read_dataset(tmp_path)) == {"a.jpg": [("cat", 0, 0, 1234.5, 8)]}


def test_the_rows_of_an_image_need_not_be_together(root):
    rows = [
        "a.jpg,cat,10,5,30,25",
        "b.jpg,golden retriever,0,0,20,10",
        "c.jpg,,,,,",
        "a,golden retriever,40,10,80,40",
    ]
    write(root / "boxes.csv", "\n".join(["image,label,xmin,ymin,xmax,ymax", *rows]))
    assert boxes_of(read_dataset(root)) == BOXES


def test_splits_by_column(root):
    dataset = read_dataset(write(root / "labels.csv", "image,label,split\na,x,Training\nb,x,valid\nc,y,TEST"))
    assert [labels_of(dataset, split) for split in ("train", "val", "test")] == [
        {"a.jpg": "x"},
        {"b.jpg": "x"},
        {"c.jpg": "y"},
    ]


def test_splits_by_file_and_other_tables_are_passed_over(root):
    write(root / "train_labels.csv", "image,label\na,x\nb,y")
    write(root / "val.csv", "image,label\nc,x")
    write(root / "test.csv", "image\na")
    write(root / "sample_submission.csv", "image,label\na,0")
    write(root / "CREDITS.tsv", "image\tauthor\na\tsomeone")
    assert {name: len(split) for name, split in read_dataset(root).splits.items()} == {"train": 2, "val": 1}
    assert labels_of(read_dataset(root / "val.csv")) == {"c.jpg": "x"}


def test_a_split_column_wins_over_the_files_name(root):
    write(root / "train.csv", "image,label,split\na,x,\nb,x,test")
    assert labels_of(read_dataset(root), "test") == {"b.jpg": "x"}


def test_an_unreadable_val_file_is_not_passed_over(root):
    write(root / "train.csv", "image,label\na,x\nb,y")
    write(root / "val.csv", "image,label\nc,x".encode("utf-16"))
    with pytest.raises(GridsightError, match=r"val\.csv: is not UTF-8"):
        read_dataset(root)


def test_a_missing_image_is_not_replaced_by_its_namesake(tmp_path):
    for path in ("cat/1.jpg", "dog/1.jpg", "dog/2.jpg"):
        save_image(tmp_path / path)
    path = write(tmp_path / "labels.csv", "image,label\ncat/1.jpg,cat\ncat/2.jpg,cat\ndog/1.jpg,\n")
    assert problems_of(path, "unreadable", "unlabelled") == [
        ("unreadable", "labels.csv", 3),
        ("unlabelled", "labels.csv", 4),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,author\na,x", "has no header"),
        ("image,label,class\na,x,y", ":1: 'label' and 'class' could both be"),
        ("image,label\na,cat,black", ":2: the header has 2 cells, and this row 3"),
        ("image,label\na,cat\nb;dog", ":3: the header has 2 cells, and this row 1"),
        ('image,label\na,"cat\nb,dog\nc,dog', ":2: a quote is not closed"),
        ('image,label,notes\na,cat,"tall\nb,dog,\nc,dog,', ":2: a quote is not closed"),
        ("image,label\n,cat", ":2: the row names no image"),
        ("image,label,split\na,x,fold 1", ":2: the split is 'fold 1'"),
        ("image,label,xmin,ymin,xmax\na,x,1,2,3", "a box needs four columns"),
        ('image,label,bbox\na,x,"[1,2,3]"', "not four numbers"),
        ("image,label,links,oben,rechts,unten\na,x,1,2,3,4", "look like a box"),
        ("image,label,px,py,qx,qy\na,x,5,2,3,4", "look like a box"),
        ("image,label,bx,by,bw,bh\na,x,5,4,3,2", "look like a box"),
        ("image,label,col,row,breite,hoehe\na,x,5,4,3,2\na,x,6,4,3,2", "look like a box"),
        ('image,label,region\na,x,"{x: 1, y: 2, w: 3, h: 4}"', "holds lists of numbers"),
        ("image,label,where\na,x,1 2 3 4", "holds lists of numbers"),
        ("image,label,width,height,x1,y1,a,b\na,x,80,40,1,2,3,4", "`width` and `height` are the image's"),
        ("image,label,width,height,bbox\na,x,80,40,50 9 70 30", "could be corners"),
        ("image,label,x1,y1,x2,y2\na,x,,,,", ":2: 'x' has no box"),
        ("image,x1,y1,x2,y2\na,1,2,3,4", "no `label`"),
        ("image,label,x1,y1,x2,y2\na,x,1,2,,4", ":2: x2 is missing"),
        ('image,label,x1,y1,x2,y2\na,x,1,2,"1,234",4', ":2: x2 is '1,234', and its comma"),
        ("image;label;x1;y1;x2;y2\na;x;1,5;2;1.234;4", ":2: x2 is '1.234' among decimal commas"),
        ("image,label,x1,y1,x2,y2\na,x,0.1,0.2,0.8,0.9", "needs pixels, not fractions"),
        ("image,label\na,café".encode("cp1252"), "is not UTF-8"),
        ("image,label\na,cat".encode("utf-16"), "is not UTF-8"),
    ],
)
def test_ambiguous_tables_are_refused_with_the_cause(root, text, message):
    write(root / "labels.csv", text)
    with pytest.raises(GridsightError, match=rf"labels\.csv.*{message}"):
        read_dataset(root)


def test_photos(shared):
    rows = [line.split(",") for line in (shared / "photos" / "labels.csv").read_text().splitlines()[1:]]
    assert labels_of(read_dataset(shared / "photos")) == dict(rows)


@pytest.mark.parametrize("row", ["b,No finding,,,,", "b,No Finding,0,0,1,1", "b,normal,NaN,NaN,NaN,NaN"])
def test_a_row_that_says_nothing_was_found(root, row):
    dataset = read_dataset(
        write(root / "a.csv", f"image_id,class_name,x_min,y_min,x_max,y_max\na,cat,1,2,3,4\n{row}")
    )
    assert boxes_of(dataset) == {"a.jpg": [("cat", 1, 2, 3, 4)], "b.jpg": []}


def test_a_bbox_column_is_a_corner_and_a_size_and_says_so_if_in_doubt(root):
    path = write(root / "a.csv", 'image,label,bbox\na,cat,"[10.0, 5.0, 20.0, 20.0]"\n')
    assert boxes_of(read_dataset(path)) == {"a.jpg": [("cat", 10, 5, 30, 25)]}
    assert problems_of(path) == [("doubtful", "a.csv", 1)]
    assert problems_of(write(path, path.read_text() + "b,cat,40 5 9 9")) == []
