import zipfile
from pathlib import Path

from tests.helpers import python

ROOT = Path(__file__).parents[1]


def test_the_wheel_is_pure_complete_and_works_outside_the_checkout(tmp_path):
    built = python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    assert built.returncode == 0, built.stderr
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    assert (tmp_path / "site" / "gridsight" / "py.typed").is_file()
    code = (
        "import gridsight as g; from gridsight import *; print(g.__file__, load('resnet18', engine='torch'))"
    )
    result = python("-c", code, cwd=tmp_path, PYTHONPATH=tmp_path / "site")
    assert result.stdout.startswith(str(tmp_path / "site")), result.stderr
    assert "1000 classes" in result.stdout
