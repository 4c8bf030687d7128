"""The public conformance suites."""

import numpy as np
import pytest

from gridsight.core.errors import UnreadableImage
from gridsight.core.images import decode


def pixels(path):
    return np.asarray(decode(path).image).astype(float)


def test_every_orientation_gives_the_same_picture(shared):
    upright, *others = map(pixels, sorted((shared / "images" / "exif").glob("*.jpg")))
    assert len(others) == 8
    # They differ by compression and by the digit drawn on each. A wrong turn gives over 70.
    assert all(np.abs(other - upright).mean() < 5 for other in others)


def test_every_png_decodes_and_interlacing_changes_nothing(shared):
    decoded = {path.stem: pixels(path) for path in (shared / "images" / "png").glob("*.png")}
    assert all(picture.std() > 0 for name, picture in decoded.items() if not name.startswith("s0"))
    twins = [(name, name.replace("basi", "basn")) for name in decoded if name.startswith("basi")]
    assert len(twins) == 15
    assert all(np.array_equal(decoded[one], decoded[other]) for one, other in twins)


@pytest.mark.parametrize("name", ["tbbn0g04", "tbwn0g16", "tbrn2c08", "tbbn2c16", "tbbn3p08"])
def test_a_colour_declared_transparent_becomes_white(shared, name):
    assert pixels(shared / "images" / "png" / f"{name}.png")[0, 0].tolist() == [255, 255, 255]


def test_all_but_nine_jpegs_decode(shared):
    refused = []
    for path in (shared / "images" / "jpeg").rglob("*.jpg"):
        try:
            width, height = map(int, path.name.split("x")[:2])
            assert decode(path, short_side=8).size == (width, height)
        except UnreadableImage as error:
            refused.append(str(error))
    assert len(refused) == 9
    assert all("12-bit" in message for message in refused)
