import os
import shutil
import stat

import pytest

from gridsight.core.errors import GridsightError
from gridsight.core.files import Output

NOTE = Output("a note", lambda path: path.read_text().startswith("note"))


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("GRIDSIGHT_CACHE", str(tmp_path / "cache"))
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "note.txt"


def write(path, text):
    with NOTE.writing(path) as scratch:
        scratch.write_text(text)


def test_an_earlier_output_is_replaced_with_or_without_the_cache(path, tmp_path):
    path.touch()
    write(path, "note 1")
    write(path, "note 2")
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()
    write(path, "note 3")
    assert [file.read_text() for file in path.parent.iterdir()] == ["note 3"]


@pytest.mark.parametrize(("text", "reason"), [("mine", "is not a note"), ("note 7", "has been changed")])
def test_the_users_work_is_refused_before_anything_is_done(path, text, reason):
    write(path, "note 1")
    path.write_text(text)
    for attempt in (lambda: NOTE.check(path), lambda: write(path, "note 2")):
        with pytest.raises(GridsightError, match=reason):
            attempt()
    assert [file.read_text() for file in path.parent.iterdir()] == [text]


def test_a_file_saved_during_the_work_is_kept_and_so_is_the_work(path):
    def work():
        with NOTE.writing(path) as scratch:
            scratch.write_text("note 1")
            path.write_text("mine")

    with pytest.raises(GridsightError, match=r"note-2\.txt"):
        work()
    assert {file.name: file.read_text() for file in path.parent.iterdir()} == {
        "note.txt": "mine",
        "note-2.txt": "note 1",
    }


def test_work_that_fails_leaves_the_earlier_output(path):
    write(path, "note 1")
    with pytest.raises(UnicodeError):
        write(path, "note \ud800")
    assert [file.read_text() for file in path.parent.iterdir()] == ["note 1"]


@pytest.mark.skipif(os.name != "posix", reason="needs modes and links")
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_modes_and_links_are_kept(path, mode):
    write(path, "note 1")
    path.chmod(mode)
    (link := path.with_name("link.txt")).symlink_to(path)
    with NOTE.writing(link) as scratch:
        scratch.write_text("note 2")
        assert not stat.S_IMODE(scratch.stat().st_mode) & ~mode
    assert link.is_symlink()
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("note 2", mode)
