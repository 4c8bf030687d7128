import numpy as np
import pytest
from PIL import Image

from gridsight.data import read_dataset
from gridsight.training.augmentation import Varier
from gridsight.training.colours import Colours
from gridsight.training.recipes.settings import Augmentation


@pytest.fixture(scope="module")
def measured(colours):
    split = read_dataset(colours).splits["all"]
    return Colours(split), np.concatenate(
        [np.reshape(Image.open(path), (-1, 3)) for path in split.paths]
    ) / 255


def test_each_papers_normalisation(measured):
    colours, pixels = measured
    vgg, densenet, svhn = map(colours.normalisation, ("mean", "standardise", "unit"))
    np.testing.assert_allclose(
        [vgg.mean, densenet.mean, densenet.std], [pixels.mean(0)] * 2 + [pixels.std(0)]
    )
    assert (vgg.std, svhn.mean, svhn.std) == ((1 / 255,) * 3, (0, 0, 0), (1, 1, 1))


def test_the_colour_shift_is_alexnets(measured):
    """Along each principal component, a normal of the set deviation times the eigenvalue."""
    colours, pixels = measured
    vary, random = Varier(Augmentation(lighting=0.5), colours), np.random.default_rng(0)
    shifts = np.array(
        [vary(Image.new("RGB", (1, 1), (128,) * 3), random)[0].getpixel((0, 0)) for _ in range(3000)]
    )
    covariance = np.cov(pixels.T)
    np.testing.assert_allclose(np.cov(shifts.T / 255), 0.5**2 * covariance @ covariance, rtol=0.15)
