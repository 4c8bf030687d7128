import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

from gridsight.core.resize import PADDING_GREY, WholeImage
from gridsight.data import read_dataset
from gridsight.training.recipes.detector import DETECTOR
from gridsight.training.sampling import MicroBatch
from gridsight.training.tasks.detection_crops import Cropper
from gridsight.training.tasks.detection_selection import choose_resize


def white_boxes(folder, size, boxes):
    """A split of black images, each with one white, labelled box."""
    rows = ["filename,class,xmin,ymin,xmax,ymax"]
    for number, (label, box) in enumerate(boxes):
        image = Image.new("RGB", size)
        image.paste("white", box)
        image.save(folder / f"{number}.jpg", quality=95)
        rows.append(",".join(map(str, (f"{number}.jpg", label, *box))))
    (folder / "boxes.csv").write_text("\n".join(rows))
    return read_dataset(folder).splits["all"]


def crops_of(split, steps, fill=False):
    recipe = replace(DETECTOR, augmentation=replace(DETECTOR.augmentation, fill=fill))
    cropper = Cropper(split, WholeImage(384, 1152), recipe)
    return [crop for step in range(steps) for crop in cropper.draw(0, step, MicroBatch())]


@pytest.mark.parametrize(
    ("size", "box"),
    [
        ((640, 480), (50, 300, 130, 350)),
        ((3000, 2000), (2500, 100, 2900, 700)),
        ((200, 100), (5, 5, 150, 95)),
    ],
)
@pytest.mark.parametrize("fill", [False, True])
def test_boxes_stay_on_their_objects(size, box, fill, tmp_path):
    crops = [
        crop
        for crop in crops_of(white_boxes(tmp_path, size, [("a", box)]), 10, fill)
        if not crop.ignored.all()
    ]
    assert len(crops) > 5
    for crop in crops:
        rows, columns = np.nonzero(crop.pixels[..., 0] > 160)
        seen = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        np.testing.assert_allclose(crop.boxes[0], seen, atol=2)


def test_a_rare_class_is_drawn_more_often_than_it_occurs(tmp_path):
    split = white_boxes(tmp_path, (64, 48), [("common", (9, 9, 20, 20))] * 25 + [("rare", (9, 9, 20, 20))])
    assert np.concatenate([crop.labels for crop in crops_of(split, 60)]).mean() == pytest.approx(
        1 / 6, abs=0.05
    )


@pytest.mark.parametrize(("side", "expected"), [(12, 960), (40, 480), (120, 320), (450, 224)])
def test_the_input_size_follows_the_objects(side, expected, tmp_path):
    split = white_boxes(tmp_path, (640, 480), [("a", (0, 0, side, side))])
    assert choose_resize(split, DETECTOR).short_side == expected


def test_filled_crops_of_large_objects_are_not_padded(tmp_path):
    crops = crops_of(white_boxes(tmp_path, (500, 375), [("a", (20, 30, 480, 350))]), 30, fill=True)
    assert np.mean([(crop.pixels == PADDING_GREY).all(-1).mean() for crop in crops]) < 0.02
