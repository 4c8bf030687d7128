import re
import tomllib
import zipfile
from pathlib import Path

from packaging.requirements import Requirement

from tests.helpers import python

ROOT = Path(__file__).parents[1]


def test_the_wheel_is_pure_complete_and_works_outside_the_checkout(tmp_path):
    built = python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    assert built.returncode == 0, built.stderr
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    for data in ("py.typed", "server/page.html"):
        assert (tmp_path / "site" / "gridsight" / data).is_file()
    code = (
        "import gridsight as g; from gridsight import *; print(g.__file__, load('resnet18', engine='torch'))"
    )
    result = python("-c", code, cwd=tmp_path, PYTHONPATH=tmp_path / "site")
    assert result.stdout.startswith(str(tmp_path / "site")), result.stderr
    assert "1000 classes" in result.stdout


def test_every_list_of_packages_agrees_with_pyproject():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras, guide = project["optional-dependencies"], (ROOT / "docs" / "installing.md").read_text()
    full, serving = (
        [Requirement(one).name for one in some] for some in (project["dependencies"], extras["serve"])
    )
    predicting = re.findall(r"^\w.*", (ROOT / "requirements-predict.txt").read_text(), re.MULTILINE)
    assert set(predicting) < set(full) - {"torch"}
    assert f"pip install {' '.join(predicting)}\n" in guide
    for text in (guide, (ROOT / "Dockerfile").read_text()):
        assert " ".join(serving) in text
    assert set(re.findall(r"^\| `(\w+)` \|", guide, re.MULTILINE)) == set(extras)
