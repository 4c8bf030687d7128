import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms.v2.functional import adjust_saturation

from gridsight.data import read_dataset
from gridsight.training.augment import ColourJitter, DatasetStatistics, apply_jitter
from gridsight.training.recipes.schema import Augmentation
from gridsight.training.sampling import MicroBatch


@pytest.fixture(scope="module")
def measured(colours):
    split = read_dataset(colours).splits["all"]
    return DatasetStatistics(split), np.concatenate(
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
    jitter = ColourJitter(Augmentation(lighting=0.5), colours, seed=0).draw(0, MicroBatch(), 3000)
    shifts = apply_jitter(torch.full((3000, 1, 1, 3), 128, dtype=torch.uint8), jitter).flatten(1).numpy()
    covariance = np.cov(pixels.T)
    np.testing.assert_allclose(np.cov(shifts.T / 255), 0.5**2 * covariance @ covariance, rtol=0.15)


def test_jitter_is_a_change_of_saturation_contrast_and_brightness(measured):
    pixels = torch.randint(90, 160, (1, 4, 5, 3), dtype=torch.uint8)
    jitter = ColourJitter(Augmentation(colour=0.3), measured[0], seed=7).draw(2, MicroBatch(), 1)
    brightness, contrast, saturation = 1 + 0.3 * np.random.default_rng((7, 2)).spawn(1)[0].uniform(-1, 1, 3)
    saturated = 255 * adjust_saturation(pixels.permute(0, 3, 1, 2) / 255, saturation).permute(0, 2, 3, 1)
    expected = brightness * (128 + contrast * (saturated - 128))
    torch.testing.assert_close(apply_jitter(pixels, jitter), expected, atol=0.02, rtol=0)


def test_an_images_tint_does_not_depend_on_how_its_batch_is_divided(measured):
    jitter = ColourJitter(Augmentation(colour=0.3, lighting=0.1), measured[0], seed=0)
    assert jitter.draw(5, MicroBatch(1, 3), 2).equal(jitter.draw(5, MicroBatch(), 7)[1::3])
