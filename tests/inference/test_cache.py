import os
from concurrent.futures import ThreadPoolExecutor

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
