import numpy as np
import pytest
from PIL import Image, ImageDraw

from gridsight.data import training_data
from gridsight.training.pretrained import Pretrained
from gridsight.training.recipes.resolve import resolve_recipe
from tests.helpers import context_for

ARROW = np.array([(-1, -0.2), (0.2, -0.2), (0.2, -0.6), (1, 0), (0.2, 0.6), (0.2, 0.2), (-1, 0.2)])


def arrows(folder, classes):
    """Of any colour and tilt, on noise. `classes` gives the angles, in degrees, at which each may point."""
    random, rows = np.random.default_rng(0), ["filename,class,xmin,ymin,xmax,ymax"]
    for number in range(30 * len(classes)):
        name = list(classes)[number % len(classes)]
        angle = np.radians(random.choice(classes[name]) + random.uniform(-15, 15))
        turn = np.array([(np.cos(angle), np.sin(angle)), (-np.sin(angle), np.cos(angle))])
        points = ARROW @ turn * random.uniform(12, 28) + random.uniform(32, 64, 2)
        image = Image.fromarray(random.integers(90, 160, (96, 96, 3), dtype=np.uint8))
        ImageDraw.Draw(image).polygon(points.ravel().tolist(), tuple(random.integers(256, size=3).tolist()))
        image.save(folder / f"{number}.png")
        rows.append(",".join(map(str, (f"{number}.png", name, *points.min(0), *points.max(0)))))
    (folder / "boxes.csv").write_text("\n".join(rows))
    return training_data(folder, seed=0)


@pytest.mark.parametrize(
    ("classes", "settings", "flips"),
    [
        ({"left": [180], "right": [0]}, {}, False),
        ({"left": [180], "right": [0], "up": [270], "down": [90]}, {}, False),
        ({"sideways": [0, 180], "up": [270], "down": [90]}, {}, True),
        ({"left": [180], "right": [0]}, {"augmentation.flip": True}, True),
    ],
)
def test_mirror_image_classes_are_not_mirrored(classes, settings, flips, tmp_path):
    context = context_for(arrows(tmp_path, classes), **settings)
    assert resolve_recipe(context, Pretrained("rfcn_resnet18")).augmentation.flip == flips
