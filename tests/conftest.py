import os
import shutil
import signal
from pathlib import Path

import pytest
from filelock import FileLock

# The references that tests import directly report usage unless told not to.
os.environ.update(CI="true", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

# Workers share the cores, and a thread that waits for a busy one stalls its whole team.
if IS_WORKER := "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"

# A shell starts background jobs with Ctrl-C ignored, and the processes that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

DATA = Path(os.environ.get("GRIDSIGHT_DATA") or Path(__file__).parents[1] / "data").resolve()


class _Datasets:
    def __truediv__(self, name):
        if not (folder := DATA / name).exists():
            pytest.skip(f"needs {folder}; see docs/benchmarks.md")
        return folder


@pytest.fixture(scope="session")
def shared():
    """`shared / name` is a real dataset's folder. The test skips if that is missing."""
    return _Datasets()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="session")
def common_folder(tmp_path_factory):
    """A temporary folder that is the same for all workers, for what is slow to make."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if IS_WORKER else own


@pytest.fixture(scope="session", autouse=True)
def engine_cache(common_folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRIDSIGHT_CACHE", str(common_folder / "cache"))
        yield


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A small detection dataset of drawn shapes."""
    from gridsight.data.scenes import draw_scenes

    folder = tmp_path_factory.mktemp("data") / "scenes"
    draw_scenes(folder, {"train": 40, "val": 10})
    return folder


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    """A classification dataset, with no splits, that anything can learn."""
    from tests.helpers import write_colours

    return write_colours(tmp_path_factory.mktemp("data") / "colours")


@pytest.fixture(scope="session")
def detector(scenes, common_folder):
    """The run of a ResNet-18 detector, trained for just long enough to find the shapes."""
    import gridsight

    out = common_folder / "detector"
    with FileLock(out.with_suffix(".lock")):  # A second worker finds the run finished.
        quick = {"epochs": 6, "size": 224, "batch_size": 3, "frozen_stages": 4, "validations": 1}
        return gridsight.train(
            scenes, model="rfcn_resnet18", settings=quick, out=out, device="cpu", resume=True
        )


@pytest.fixture(scope="session")
def classifier(colours, tmp_path_factory):
    """The run of a tiny DenseNet trained from scratch."""
    import gridsight

    out = tmp_path_factory.mktemp("classifier")
    return gridsight.train(colours, model="densenet_bc_10_4", epochs=40, out=out, device="cpu")


@pytest.fixture
def root(tmp_path):
    """A dataset's folder with the example images in `images/`, and no labels yet."""
    from tests.data.examples import save_images

    save_images(tmp_path / "set" / "images")
    return tmp_path / "set"


@pytest.fixture
def unwarmed(monkeypatch):
    """Skips the conversion for the fast engine, which is most of a tiny run's time."""
    monkeypatch.setattr("gridsight.training.budget.is_worth_warming", lambda *_: False)
