import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gridsight
from gridsight.inference import cache
from tests.helpers import cli


def test_the_entries_used_longest_ago_make_room(tmp_path, monkeypatch):
    monkeypatch.setenv("GRIDSIGHT_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "_MOST_BYTES", 150)
    (tmp_path / "weights").write_bytes(b"w")
    entries = [cache.entry_for(tmp_path / "weights", name) for name in (b"a", b"b", b"c")]
    for age, entry in enumerate(entries):
        entry.mkdir(parents=True)
        (entry / "model.onnx").write_bytes(bytes(100))
        os.utime(entry, (age, age))
    cache.entry_for(tmp_path / "weights", b"a")
    cache.make_room()
    assert [entry.exists() for entry in entries] == [True, False, True]


def test_a_model_runs_where_no_cache_can_be_written_and_leaves_nothing(classifier, colours, tmp_path):
    image, unwritable = colours / "green" / "0.png", classifier.model_path / "below a file"
    result = cli("predict", classifier.folder, image, GRIDSIGHT_CACHE=unwritable, TMPDIR=tmp_path)
    assert ": green" in result.stdout, result.stderr
    assert not list(tmp_path.glob("gridsight*"))


def test_processes_can_fill_the_cache_together(classifier, colours, tmp_path):
    export, image = gridsight.export(classifier.folder, tmp_path / "model.onnx"), colours / "green" / "0.png"
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: cli("predict", export, image, GRIDSIGHT_CACHE=tmp_path), range(4)))
    assert [(result.returncode, result.stdout) for result in results] == [(0, results[0].stdout)] * 4


@pytest.fixture
def own_cache(classifier, tmp_path, monkeypatch):
    """A cache that holds only the classifier's trace, which is the slow part."""
    gridsight.load(classifier.folder)
    for trace in cache.cache_folder().glob("engines/*/trace.*"):
        (entry := tmp_path / "cache" / "engines" / trace.parent.name).mkdir(parents=True)
        shutil.copy(trace, entry)
    monkeypatch.setenv("GRIDSIGHT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_loaded_model_outlives_the_cache_and_its_own_file(classifier, colours, own_cache, tmp_path):
    model = gridsight.load(copy := shutil.copy(classifier.model_path, tmp_path))
    shutil.rmtree(own_cache, ignore_errors=True)
    Path(copy).unlink()
    assert model.predict(colours / "green" / "0.png", scales=[48]).labels[0] == "green"


def test_a_model_runs_when_the_caches_disk_is_full(classifier, colours, own_cache, monkeypatch):
    def fill_up(path, *_, **__):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    before = set(own_cache.rglob("*.*"))
    for method in ("write_bytes", "write_text"):
        monkeypatch.setattr(Path, method, fill_up)
    assert gridsight.load(classifier.folder).predict(colours / "green" / "0.png").labels[0] == "green"
    assert set(own_cache.rglob("*.*")) == before


def test_an_export_that_is_overwritten_under_a_model_is_not_mixed_up_with_it(classifier, colours, own_cache):
    model = gridsight.load(export := gridsight.export(classifier.folder, own_cache.parent / "model.onnx"))
    export.write_bytes(b"another model")
    with pytest.raises(gridsight.GridsightError, match="overwritten after it was loaded"):
        model.predict(colours / "green" / "0.png")
