import pytest

from gridsight.core.errors import GridsightError
from gridsight.data.inputs import find_inputs
from tests.data.examples import write


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    for name in [
        "b.JPG",
        "a/z.png",
        "c[1].jpg",
        "notes.txt",
        "._b.jpg",
        "__MACOSX/b.jpg",
        ".hidden/d.jpg",
        "e/e.md",
    ]:
        write(tmp_path / name, "")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        (["."], ["a/z.png", "b.JPG", "c[1].jpg"]),
        (["**/*"], ["a/z.png", "b.JPG", "c[1].jpg"]),
        (["c[1].jpg", "*/*.png", "c[1].jpg"], ["c[1].jpg", "a/z.png", "c[1].jpg"]),
        ([".hidden/*.jpg"], [".hidden/d.jpg"]),
        (["notes.txt"], ["notes.txt"]),
        (["gone.jpg", "b.JPG"], ["gone.jpg", "b.JPG"]),
    ],
)
def test_inputs_expand_in_order(inputs, expected):
    assert [path.as_posix() for path in find_inputs(inputs)] == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("gone.jpg", "gone.jpg: no such file"),
        ("e", "e: holds no images"),
        ("*.gif", "gif: matches no images"),
    ],
)
def test_nothing_to_do_is_an_error(given, message):
    with pytest.raises(GridsightError, match=message):
        find_inputs([given])
