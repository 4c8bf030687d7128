import os

import gridsight
from gridsight.inference import cache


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


def test_an_export_runs_where_no_cache_can_be_written(classifier, colours, tmp_path, monkeypatch):
    export = gridsight.export(classifier.folder, tmp_path / "model.onnx")
    monkeypatch.setenv("GRIDSIGHT_CACHE", str(export / "below a file"))
    assert gridsight.load(export).predict(colours / "green" / "0.png").labels[0] == "green"
