import io

import numpy as np
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect

from tests.server.models import MARKUP, TOKEN, box_detector, colour_classifier, encoded, plain

DROP = """bytes => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], "dropped.png"));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""

expect.set_options(timeout=60_000)


@pytest.fixture
def visit(browser, start):
    """Opens a model's page. Afterwards it must have asked nobody else for anything, and fit the width."""
    page, urls, errors = browser.new_page(viewport={"width": 375, "height": 800}), [], []
    page.on("request", lambda request: urls.append(request.url))
    page.on("pageerror", errors.append)

    def open_page(model, **settings):
        page.goto(str(start(model, **settings).base_url))
        return page

    yield open_page
    assert [url for url in urls if not url.startswith((page.url, "data:"))] == errors == []
    assert (page.title(), page.evaluate("document.documentElement.scrollWidth")) == ("gridsight", 375)
    page.close()


def choose(page, name, contents):
    page.set_input_files("#file", {"name": name, "mimeType": "image/jpeg", "buffer": contents})


def test_a_dropped_photo_is_classified_and_a_bad_file_is_explained(visit):
    page = visit(colour_classifier())
    expect(page.locator("#model")).to_have_text("resnet18, a classifier of 3 classes")
    page.evaluate(DROP, list(plain((0, 99, 255))))
    expect(page.locator("td:first-child")).to_have_text([MARKUP, "green", "red"])
    expect(page.locator("#photo")).to_be_visible()
    choose(page, "notes.jpg", b"some text")
    expect(page.locator("#status.error")).to_contain_text("not an image")
    expect(page.locator("#result")).to_be_hidden()
    choose(page, "<b>scan.tif", encoded(Image.new("RGB", (40, 40), "red"), "TIFF"))
    expect(page.locator("#status")).to_have_text("<b>scan.tif")
    expect(page.locator("td").first).to_have_text("red")


def test_a_sideways_photo_is_shown_upright_with_its_box(visit, tmp_path):
    """As WebP, whose orientation Chromium itself ignores."""
    upright, exif = Image.new("RGB", (640, 320), "white"), Image.Exif()
    upright.paste("blue", (64, 160, 320, 256))
    exif[ExifTags.Base.Orientation] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(photo := tmp_path / "a.webp", exif=exif)
    page = visit(model := box_detector())
    page.set_input_files("#file", photo)
    expect(page.locator("td")).to_have_text([MARKUP, "0.90"])
    expect(page.locator("#status")).to_have_text("a.webp: 1 found")
    shown = Image.open(io.BytesIO(page.locator("#photo").screenshot())).convert("RGB")

    def difference(image):
        return np.abs(np.subtract(shown, image.resize(shown.size), dtype=float)).mean()

    assert difference(model.predict(photo).draw()) < difference(upright) < 20


def test_the_page_asks_for_the_token(visit):
    page = visit(colour_classifier(), token=TOKEN)
    choose(page, "a.png", plain("red"))
    expect(page.locator("#status.error")).to_contain_text("Enter the token")
    page.fill("#token", TOKEN)
    page.press("#token", "Enter")
    expect(page.locator("td").first).to_have_text("red")
    expect(page.locator("#login")).to_be_hidden()
    assert TOKEN not in page.url
