import numpy as np
import pytest
from PIL import Image

import gridsight
from gridsight.core.geometry import areas, pairwise_iou
from gridsight.data import read_dataset
from gridsight.inference.tiles import join_tiles, tile_grid
from gridsight.metrics.scores import ImageDetections


def seen_perfectly(boxes, labels, window, random):
    clipped = boxes.clip(window[:2] * 2, window[2:] * 2).astype(np.float32)
    visible = areas(clipped) > 0
    return ImageDetections(
        clipped[visible], labels[visible], random.uniform(0.3, 1, visible.sum()).astype(np.float32)
    )


@pytest.mark.parametrize("size", [(50, 50), (100, 101), (1000, 333), (168, 5000)])
def test_tiles_cover_the_image_and_overlap(size):
    windows = np.array(tile_grid(size, 100).windows)
    for axis, length in enumerate(size):
        starts, ends = np.unique(windows[:, axis]), np.unique(windows[:, axis + 2])
        assert (starts[0], ends[-1]) == (0, length)
        assert (ends[:-1] - starts[1:] >= 33).all()


@pytest.mark.parametrize("seed", range(20))
def test_each_object_comes_out_once_and_whole_whatever_its_size(seed):
    random = np.random.default_rng(seed)
    size = random.integers(300, 1200, 2)
    boxes = np.empty((0, 4), np.float32)
    for largest in [280] * 3 + [120] * 10 + [40] * 100:
        extent = random.uniform(10, largest, 2)
        start = random.uniform(0, size - extent)
        box = np.array([[*start, *(start + extent)]], np.float32)
        if not pairwise_iou(box, boxes).any():
            boxes = np.vstack((boxes, box))
    labels = random.integers(2, size=len(boxes))
    grid = tile_grid(tuple(size.tolist()), 200)
    joined = join_tiles(grid, [seen_perfectly(boxes, labels, window, random) for window in grid.windows])
    assert len(joined.boxes) == len(boxes)
    twins = pairwise_iou(boxes, joined.boxes).argmax(axis=1)
    np.testing.assert_allclose(joined.boxes[twins], boxes, atol=0.01)
    np.testing.assert_array_equal(joined.labels[twins], labels)


def test_tiles_find_what_is_too_small_in_the_whole(detector, scenes):
    sheet, truth = Image.new("RGB", (480 * 5, 360 * 8)), []
    for place, sample in enumerate(read_dataset(scenes).splits["train"]):
        corner = (480 * (place % 5), 360 * (place // 5))
        sheet.paste(Image.open(sample.path), corner)
        truth.append(sample.boxes + corner * 2)
    truth, model = np.vstack(truth), gridsight.load(detector.folder)

    def finds(result):
        hits = pairwise_iou(truth, result.boxes) > 0.5
        return np.stack([hits[:, result.indices == index].sum(axis=1) for index in range(4)]).max(axis=0)

    tiled = finds(model.predict(sheet, tile=True))
    assert (tiled == 1).mean() > 0.9
    assert tiled.max() == 1
    assert (finds(model.predict(sheet)) > 0).mean() < 0.3


def test_two_objects_in_one_tile_are_not_joined_through_a_neighbours_box():
    def found(*bottoms):
        boxes = np.array([[210, 10, 280, bottom] for bottom in bottoms], np.float32)
        return ImageDetections(boxes, np.zeros(len(boxes), int), np.full(len(boxes), 0.9, np.float32))

    assert len(join_tiles(tile_grid((500, 300), 300), [found(60, 120), found(95)]).boxes) == 2
