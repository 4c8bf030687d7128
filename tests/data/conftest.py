import pytest

from tests.data.examples import save_images


@pytest.fixture
def root(tmp_path):
    """A dataset's folder with the example images in `images/`, and no labels yet."""
    save_images(tmp_path / "set" / "images")
    return tmp_path / "set"
