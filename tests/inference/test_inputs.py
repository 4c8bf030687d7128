import gc
import io
import weakref

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageSequence

from gridsight.core.errors import GridsightError, UnreadableImage
from gridsight.inference.model import Model
from tests.inference.blobs import NAMES, blob_model, picture

MODEL = blob_model()
RED = picture((0, 20, 8))
TURNS = [picture((step % 3, 4 * step, 8)) for step in range(12)]
LABELS = list(NAMES) * 4


def encoded(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return buffer  # Not rewound, as people leave it.


def labels(results):
    return [result.labels[0] for result in results]


@pytest.fixture
def folder(tmp_path):
    for step, pixels in enumerate(TURNS):
        Image.fromarray(pixels).save(tmp_path / f"{step:02}.png")
    return tmp_path


@pytest.mark.parametrize(
    "make",
    [
        lambda: RED,
        lambda: RED / 255,
        lambda: Image.fromarray(RED),
        lambda: encoded(RED),
        lambda: encoded(RED).getvalue(),
        lambda: bytearray(encoded(RED).getvalue()),
        lambda: torch.tensor(RED),
        lambda: torch.tensor(RED).permute(2, 0, 1),
        lambda: (torch.tensor(RED).permute(2, 0, 1) / 255).bfloat16().requires_grad_(),
    ],
)
def test_every_form_of_one_image_gets_one_result(make):
    result, (streamed,) = MODEL.predict(make()), MODEL.stream(make())
    assert result.boxes.tolist() == streamed.boxes.tolist() == [[20, 8, 36, 24]]
    assert (result.labels.tolist(), result.draw().size) == (["red"], (96, 64))
    np.testing.assert_allclose(MODEL.features(make()), RED.mean((0, 1)), rtol=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda folder: folder,
        lambda folder: f"{folder}/*.png",
        lambda folder: [f"{folder}/0*.png", TURNS[10], folder / "11.png"],
        lambda folder: pd.Series(sorted(map(str, folder.iterdir()))),
        lambda folder: np.array(sorted(map(str, folder.iterdir()))),
        lambda _: np.stack(TURNS),
        lambda _: np.stack(TURNS).transpose(0, 3, 1, 2),
        lambda _: torch.tensor(np.stack(TURNS)).permute(0, 3, 1, 2),
        lambda _: torch.utils.data.DataLoader(TURNS, batch_size=5),
    ],
)
def test_every_form_of_several_images_gets_a_result_each(make, folder):
    assert labels(MODEL.predict(make(folder))) == labels(MODEL.stream(make(folder))) == LABELS
    assert MODEL.features(make(folder)).shape == (12, 3)


def test_a_batch_or_glob_of_one_still_gives_a_list(folder):
    assert labels(MODEL.predict(RED[None])) == labels(MODEL.predict(f"{folder}/00*")) == ["red"]


def refilled(convert):
    buffer = np.empty_like(RED)
    for pixels in TURNS:
        buffer[:] = pixels
        yield convert(buffer)


def rewritten(path):
    for pixels in TURNS:
        Image.fromarray(pixels).save(path)
        yield path
    path.unlink()


def reopened(folder):
    for path in sorted(folder.iterdir()):
        with path.open("rb") as file:
            yield file


def pages(path):
    first, *others = map(Image.fromarray, TURNS)
    first.save(path, save_all=True, append_images=others)
    return ImageSequence.Iterator(Image.open(path))


@pytest.mark.parametrize(
    "make",
    [
        lambda _: refilled(np.asarray),
        lambda _: refilled(torch.from_numpy),
        lambda _: refilled(lambda buffer: buffer[None]),
        lambda folder: rewritten(folder / "latest.png"),
        lambda folder: pages(folder / "pages.tif"),
        lambda folder: pages(folder / "pages.gif"),
        reopened,
    ],
)
def test_an_iterator_may_reuse_what_it_gave(make, folder):
    assert labels(MODEL.stream(make(folder))) == LABELS


def test_a_failure_in_an_iterator_names_its_file(tmp_path):
    (empty := tmp_path / "empty.png").touch()
    given = [empty, tmp_path / "absent.png", RED, None]
    first, second, third, fourth = MODEL.stream(iter(given))
    assert (first.source, first.error) == (empty, f"{empty}: the file is empty")
    assert "absent.png: No such file" in second.error
    assert (third.labels[0], fourth.error[:20]) == ("red", "None is not an image")


def test_bgr_is_opencvs_order():
    opaque = np.dstack([RED[..., ::-1], np.full(RED.shape[:2], 255, np.uint8)])
    given = [RED[..., ::-1], opaque, torch.tensor(RED).flip(2).permute(2, 0, 1)]
    assert labels(MODEL.predict(given, bgr=True)) == ["red"] * 3
    assert MODEL.predict(given[0], bgr=True).crops()[0].getpixel((0, 0)) == (255, 0, 0)
    assert MODEL.features(given[0], bgr=True).argmax() == 0


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (np.zeros((3, 64, 96)), {}, r"\(3, 64, 96\): could be several grey images"),
        (torch.zeros(8, 64, 96), {}, r"\(8, 64, 96\): could be several grey images"),
        (torch.zeros(3, 64, 3), {}, "either end could be its channels"),
        (torch.full((3, 64, 96), -2.1), {}, "looks normalised"),
        (np.zeros(900, np.uint8), {}, r"\(900,\): is not pixels"),
        (None, {}, "None is not an image"),
        ({"image": RED}, {}, "type dict is not an image"),
        ([(RED, 0)], {}, "type tuple is not an image"),
        ([RED, 0], {}, "type int is not an image"),
        (io.StringIO("a.png"), {}, "open it with 'rb'"),
        (Image.fromarray(RED), {"bgr": True}, "bgr=True describes arrays"),
        ("absent/*.png", {}, "matches no images"),
    ],
)
def test_what_is_ambiguous_is_refused_by_name(given, options, message):
    for call in (MODEL.predict, MODEL.features):
        with pytest.raises(UnreadableImage, match=message):
            call(given, **options)


def test_what_may_never_end_is_only_streamed():
    for given in (99, "rtsp://127.0.0.1/live"):
        with pytest.raises(GridsightError, match="loop over `stream`"):
            MODEL.predict(given)


def test_a_model_is_freed_without_the_collector():
    gc.disable()
    try:
        model = blob_model().fused_with([])
        model.predict([RED, RED])
        engine = weakref.ref(model.engine)
        del model
        assert engine() is None
    finally:
        gc.enable()


def test_the_network_is_loaded_once_and_only_when_asked_for():
    loads = []
    model = Model(MODEL.card, MODEL.engine, load_network=lambda: loads.append(1) or "module").fused_with([])
    assert not loads
    assert (model.network, model.network, loads) == ("module", "module", [1])
