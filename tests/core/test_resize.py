import numpy as np
import pytest
from PIL import Image, ImageOps
from timm.data import create_transform

from gridsight.core.resize import Square, WholeImage


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size", [(299, 299), (500, 333), (173, 401), (64, 50)])
def test_the_square_has_timms_pixels(size, interpolation):
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(*size[::-1], 3), dtype=np.uint8))
    expected = create_transform(224, interpolation=interpolation, crop_pct=0.875, normalize=False)(image)
    pixels, original = Square(224, 256, interpolation).prepare(image)
    np.testing.assert_array_equal(pixels, expected.permute(1, 2, 0))
    assert original == size


def test_a_sliver_keeps_its_centre():
    image = Image.new("RGB", (20, 4000))
    image.paste("white", (0, 1980, 20, 2020))
    assert Square(224, 256).prepare(image).pixels.min() == 255


@pytest.mark.parametrize(
    ("size", "expected"), [((640, 480), (320, 416)), ((1, 1), (320, 320)), ((20, 4000), (960, 32))]
)
def test_whole_images_keep_their_shape_in_steps_of_32(size, expected):
    assert WholeImage(320, 960).prepare(Image.new("RGB", size)).pixels.shape == (*expected, 3)


@pytest.mark.parametrize("size", [(200, 100), (60, 240), (1, 4000)])
def test_pad_and_stretch_keep_the_whole_image(size):
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(*size[::-1], 3), dtype=np.uint8))
    padded, stretched = (Square(64, 64, fit=fit).prepare(image) for fit in ("pad", "stretch"))
    assert padded.size == stretched.size == size
    np.testing.assert_array_equal(stretched.pixels, image.resize((64, 64), Image.Resampling.BILINEAR))
    if min(size) > 1:
        expected = ImageOps.pad(image, (64, 64), Image.Resampling.BILINEAR, color=(114,) * 3)
        np.testing.assert_array_equal(padded.pixels, expected)
