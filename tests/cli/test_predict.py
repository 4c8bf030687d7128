"""`predict`'s outputs. A stand-in for the network keeps these quick; test_commands.py runs real ones."""

import json
import os
import signal
import stat
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from gridsight.api.write import writer
from gridsight.cli import app
from gridsight.core.errors import GridsightError
from gridsight.data import read_dataset
from tests.data.examples import write_coco
from tests.inference.blobs import blob_model, moving, picture, write_video
from tests.inference.streams import begin_stream, part, serving

STAND_IN = """
import gridsight.api.load, gridsight.cli
from tests.inference.blobs import blob_model
gridsight.api.load.load = lambda *_, **__: blob_model()
gridsight.cli.main()
"""


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.setattr("gridsight.api.load.load", lambda *_, **__: blob_model())
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for step in range(4):
        Image.fromarray(picture((0, 10 * step, 8), *[(1, 40, 40)] * (step % 2))).save(f"photos/{step}.png")


def predict(arguments):
    """The exit code."""
    try:
        return app(["predict", "model", *arguments.split()], standalone_mode=False) or 0
    except SystemExit as stop:
        return stop.code


def start(arguments, **streams):
    path = os.pathsep.join([str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, "-c", STAND_IN, "predict", "model", *arguments.split()]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    return subprocess.Popen(command, text=True, env=os.environ | {"PYTHONPATH": path}, **streams)


def test_totals_follow_the_lines_and_stay_out_of_stdout(capsys):
    predict("photos")
    printed = capsys.readouterr()
    assert (len(printed.out.splitlines()), printed.err) == (4, "Total in 4 images: 4 red, 2 green\n")
    predict("photos --classes green,blue --json")
    assert capsys.readouterr().err == "Total in 4 images: 2 green\n"


@pytest.mark.parametrize("cache", ["kept", "deleted"])
def test_a_table_with_an_added_column_is_not_replaced(cache, monkeypatch):
    predict("photos --csv found.csv")
    pd.read_csv("found.csv").assign(checked="yes").to_csv("found.csv", index=False, encoding="utf-8-sig")
    edited = Path("found.csv").read_bytes()
    if cache == "deleted":
        monkeypatch.setenv("GRIDSIGHT_CACHE", "new-cache")
    with pytest.raises(GridsightError, match="is not replaced"):
        predict("photos --csv found.csv")
    assert Path("found.csv").read_bytes() == edited


def test_a_corrected_table_or_drawing_is_not_replaced():
    predict("photos --csv found.csv --draw drawn")
    for name, options in (("found.csv", "--csv found.csv"), ("drawn/1.png", "--draw drawn")):
        Path(name).write_bytes(Path(name).read_bytes() + b"mine")
        with pytest.raises(GridsightError, match="has been changed"):
            predict(f"photos {options}")


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")
def test_a_private_table_stays_private():
    predict("photos --csv found.csv")
    Path("found.csv").chmod(0o600)
    predict("photos/0.png --csv found.csv")
    assert (stat.S_IMODE(Path("found.csv").stat().st_mode), len(pd.read_csv("found.csv"))) == (0o600, 1)


def test_a_run_that_can_do_nothing_writes_nothing():
    ids = write_coco(Path(), {f"{step}.png": [] for step in range(4)})
    outputs = f"--csv found.csv --coco found.json --coco-ids {ids}"
    predict(f"photos {outputs}")
    Path("photos/0.png").write_bytes(b"")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert predict(f"photos/0.png {outputs} --yolo labels") == 2
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before
    assert predict("photos --csv found.csv") == 1
    assert "the file is empty" in pd.read_csv("found.csv").error[0]


@pytest.mark.parametrize("output", ["--csv found.csv", "--coco found.json --coco-ids ids.json"])
def test_a_shard_replaces_its_own_rows_but_never_anothers(output):
    images = [{"id": step, "file_name": f"{step}.png"} for step in range(4)]
    document = {"images": images, "annotations": [], "categories": [{"id": 1, "name": "red"}]}
    Path("ids.json").write_text(json.dumps(document))
    assert [predict(f"photos --shard 0/2 {output}") for _ in range(2)] == [0, 0]
    first = Path(output.split()[1]).read_bytes()
    with pytest.raises(GridsightError, match="this shard's images alone"):
        predict(f"photos --shard 1/2 {output}")
    assert Path(output.split()[1]).read_bytes() == first


def test_a_shard_with_no_files_still_writes_its_table():
    assert predict("photos --shard 7/8 --csv found.csv") == 0
    assert pd.read_csv("found.csv").empty


def test_a_shard_that_finishes_second_keeps_both_tables(monkeypatch):
    def meanwhile(*_):
        monkeypatch.setattr("gridsight.inference.summary.Totals.add", lambda *_: None)
        predict("photos --shard 0/2 --csv found.csv")

    monkeypatch.setattr("gridsight.inference.summary.Totals.add", meanwhile)
    with pytest.raises(GridsightError, match=r"found-2\.csv"):
        predict("photos --shard 1/2 --csv found.csv")
    assert [pd.read_csv(name).image[0][-5:] for name in ("found.csv", "found-2.csv")] == ["0.png", "1.png"]


@pytest.mark.parametrize(("option", "files"), [("--voc", 4), ("--yolo", 5), ("--crops", 6)])
def test_shards_share_a_folder_and_replace_nothing_in_it(option, files):
    assert [predict(f"photos --shard {index}/2 {option} out") for index in (0, 1)] == [0, 0]
    assert len(list(Path("out").rglob("*.*"))) == files
    for shard, message in (("1/2", "is not replaced"), ("0/1", "not a new or empty folder")):
        with pytest.raises(GridsightError, match=message):
            predict(f"photos --shard {shard} {option} out")


def test_a_closed_pipe_does_not_cost_the_table():
    reader, closed = os.pipe()
    os.close(reader)
    process = start("photos --csv found.csv", stdout=closed, stderr=closed)
    os.close(closed)
    assert (process.wait(), len(pd.read_csv("found.csv"))) == (0, 6)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_stdout_is_an_error_but_does_not_cost_the_table():
    with Path("/dev/full").open("w") as full:
        process = start("photos --csv found.csv", stdout=full)
    assert "No space left" in process.communicate()[1]
    assert (process.returncode != 0, len(pd.read_csv("found.csv"))) == (True, 6)


def test_crops_are_a_classification_dataset():
    predict("photos --crops crops")
    dataset = read_dataset(Path("crops"))
    assert (dataset.task, list(dataset.classes)) == ("classification", ["green", "red"])
    assert Image.open("crops/green/3.png-1.jpg").size == (16, 16)


def test_a_classs_name_cannot_lead_out_of_the_crops_folder():
    model, names = blob_model(), ["../up", "a/b", "a:b", "A_B", ".."]
    result = model.predict("photos/0.png")[[0] * 5]
    with writer(model, "photos", crops="out/crops") as write:
        write(replace(result, labels=np.array(names)))
    assert len({crop.parent.name.lower() for crop in Path("out/crops").glob("*/*.jpg")}) == 5
    assert len(list(Path("out").rglob("*.jpg"))) == 5


def test_python_writes_what_the_command_writes():
    predict("photos --classes green --csv a.csv --voc a")
    model = blob_model()
    with writer(model, "photos", csv="b.csv", voc="b") as write:
        for result in model.stream("photos"):
            write(result[result.labels == "green"])
    for name in (".csv", "/1.xml"):
        assert Path(f"a{name}").read_bytes() == Path(f"b{name}").read_bytes()
    with pytest.raises(GridsightError, match="not among the inputs"), writer(model, voc="c") as write:
        write(result)


def test_a_video_is_tracked_tabled_and_cropped(capsys):
    write_video("photos/a.mp4", moving(9))
    assert predict("photos/a.mp4 --track --every 2 --json --csv found.csv --crops crops") == 0
    printed, table = capsys.readouterr(), pd.read_csv("found.csv")
    last = json.loads(printed.out.splitlines()[-1])
    assert (last["image"], last["frame"], last["time"]) == (str(Path("photos/a.mp4")), 8, 0.8)
    assert (last["detections"][0]["track"], printed.err) == (1, "Tracked in 5 frames: 1 red\n")
    assert table[["frame", "time", "track"]].to_numpy()[-1].tolist() == [8, 0.8, 1]
    assert Path("crops/red/a.mp4-000008-0.jpg").exists()
    assert predict("photos --csv found.csv --voc labels") == 0
    assert (len(list(Path("labels").iterdir())), pd.read_csv("found.csv").frame.count()) == (4, 9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("photos --every 2", "no input is a video"), ("a.mp4 --yolo out", "labels image files")],
)
def test_an_option_that_cannot_be_obeyed_is_refused(arguments, message):
    write_video("a.mp4", moving(1))
    with pytest.raises(GridsightError, match=message):
        predict(arguments)


def test_a_drawn_video_keeps_its_timing_rotation_and_colours():
    times, turn = [0, 0.1, 0.15, 0.6, 0.7, 1.5], lambda stream: stream.set_display_rotation(90)
    write_video("a.mov", [picture((1, 64, 40, 120))] * 6, times=times, prepare=turn)
    for _ in range(2):  # The second run neither reads nor refuses the first's drawings.
        assert predict(". --draw drawn") == 0
    assert sorted(path.name for path in Path("drawn").iterdir()) == ["a.mov.mp4", "photos"]
    with av.open("drawn/a.mov.mp4") as drawn:
        frames = list(drawn.decode(video=0))
        assert (drawn.streams[0].codec_context.name, frames[0].format.name) == ("h264", "yuv420p")
        assert 1.5 < drawn.duration / 1e6 < 2
    assert [frame.time for frame in frames] == pytest.approx(times)
    _, shown = cv2.VideoCapture("drawn/a.mov.mp4").read()
    assert shown.shape == (96, 64, 3)
    np.testing.assert_allclose(shown[24, 48], (0, 120, 0), atol=6)


def test_a_video_is_never_drawn_over_and_a_damaged_one_keeps_what_was_done():
    content = Path(write_video("photos/a.mkv", moving(30))).read_bytes()
    Path("photos/a.mkv").write_bytes(content[: len(content) * 3 // 4])
    assert predict("photos/a.mkv --draw drawn --csv found.csv") == 1
    with av.open("drawn/a.mkv.mp4") as drawn:
        assert 5 < drawn.streams[0].frames == pd.read_csv("found.csv").frame.count()
    write_video("b.mp4", moving(2))
    with pytest.raises(GridsightError, match="is not replaced"):
        predict("b.mp4 --draw .")


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_stopping_a_live_source_finishes_its_files_without_its_password(number):
    def respond(handler):
        begin_stream(handler)
        with suppress(ConnectionError):
            while True:
                handler.wfile.write(frame)
                time.sleep(0.02)

    frame = part(picture((0, 8, 8), size=(97, 65)))
    with serving(respond) as url:
        process = start(f"{url} --draw drawn --csv found.csv")
        lines = [process.stdout.readline() for _ in range(3)]
        process.send_signal(number)
        printed = "".join([*lines, *process.communicate()])
    assert process.returncode == 128 + number
    (drawn,) = Path("drawn").iterdir()
    with av.open(str(drawn)) as container:
        assert min(container.streams[0].frames, len(pd.read_csv("found.csv"))) >= 3
    assert "Total in" in printed
    assert b"secret" not in f"{printed}{drawn}".encode() + drawn.read_bytes() + Path("found.csv").read_bytes()


def test_one_shards_crops_are_not_the_next_ones_inputs():
    for index in (0, 1):
        assert predict(f"photos --shard {index}/2 --crops photos/0 --csv {index}.csv") == 0
    images = pd.concat(map(pd.read_csv, ("0.csv", "1.csv"))).image
    assert set(map(Path, images)) == set(Path("photos").glob("*.png"))
