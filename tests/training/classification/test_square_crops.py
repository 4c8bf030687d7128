import numpy as np
import pytest
from PIL import Image

from gridsight.core.card import Card, Category, Normalisation
from gridsight.core.images import decode
from gridsight.core.resize import Square
from gridsight.training.recipes.classifier import ClassifierAugmentation
from gridsight.training.tasks.classification_crops import SquareCropper

RAMPS = np.stack([*np.meshgrid(np.arange(240), np.arange(200)), np.zeros((200, 240))], -1).astype(np.uint8)
"""Red is the column and green the row, so a crop shows where it was cut."""


def crops(pixels, resize, count, **settings):
    grey = Normalisation(mean=(0.2, 0.4, 0.6))
    card = Card(architecture="vgg11", classes=(Category("a"),), resize=resize, normalisation=grey)
    crop, random = SquareCropper(card, ClassifierAugmentation(**settings)), np.random.default_rng(0)
    return np.stack([crop(decode(Image.fromarray(pixels)), random) for _ in range(count)])


def extents(squares):
    return np.ptp(squares[..., :2], axis=(1, 2)) + 1.0


@pytest.mark.parametrize("scales", [(256, 256), (256, 512)])
def test_vggs_crop_is_a_square_of_the_image_at_a_short_side_of_s(scales):
    sides = extents(crops(RAMPS, Square(224, 256), 150, crop="scale", scales=scales))
    np.testing.assert_allclose(sides[:, 0], sides[:, 1], atol=1)
    drawn = 224 * 200 / sides[:, 0]
    np.testing.assert_allclose(
        [drawn.min(), drawn.mean(), drawn.max()], [scales[0], np.mean(scales), scales[1]], rtol=0.04
    )


def test_the_random_resized_crop_keeps_to_its_areas_and_shapes():
    widths, heights = extents(crops(RAMPS, Square(224, 256), 150, crop="area")).T
    areas = widths * heights / (240 * 200)
    assert 0.075 < areas.min() < 0.12
    assert areas.max() > 0.85
    assert 0.73 < (widths / heights).min() < (widths / heights).max() < 1.36


def test_cifars_crop_comes_from_a_border_of_four_pixels_of_the_mean_colour():
    image = RAMPS[:32, :32]
    padded = np.stack([np.pad(image[..., c], 4, constant_values=51 * (c + 1)) for c in range(3)], -1)
    possible = {padded[y : y + 32, x : x + 32].tobytes() for y in range(9) for x in range(9)}
    assert {crop.tobytes() for crop in crops(image, Square(32, 32), 800, crop="shift")} == possible
    assert (crops(image, Square(32, 32), 2, crop="none") == image).all()
