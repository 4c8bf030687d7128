import pickle
import threading
import traceback
import weakref
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from gridsight.core import video
from gridsight.core.errors import GridsightError
from gridsight.core.results import Failure
from gridsight.core.video import Video
from gridsight.inference.summary import Totals
from tests.inference.blobs import blob_model, moving, picture, write_video
from tests.inference.streams import begin_stream, part, serving

MODEL = blob_model()


def lefts(results):
    return [result.boxes[0, 0] for result in results]


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "h264"),
        ("a:b %d.MOV", "h264"),
        ("a.mkv", "h264"),
        ("a.webm", "vp9"),
        ("a.avi", "mjpeg"),
        ("a.avi", "h264"),
        ("a.ts", "h264"),
        ("a.h264", "h264"),
    ],
)
def test_each_frame_has_its_number_time_and_boxes(name, codec, tmp_path, monkeypatch):
    write_video(tmp_path / name, moving(12), codec=codec)
    monkeypatch.chdir(tmp_path)
    results = list(MODEL.stream(name))
    assert [(result.name, result.frame) for result in results] == [(name, index) for index in range(12)]
    assert [result.time for result in results] == pytest.approx(np.arange(12) / 10)
    assert lefts(results) == pytest.approx(range(0, 24, 2), abs=1)


def test_every_nth_frame_keeps_its_own_uneven_time(tmp_path):
    times = [0, 0.1, 0.15, 0.6, 0.7, 1.5, 1.53]
    path = write_video(tmp_path / "a.mkv", moving(7), times=times)
    found = [result.to_json() for result in MODEL.stream(path, every=3)]
    assert [(line["frame"], line["time"]) for line in found] == [(0, 0), (3, 0.6), (6, 1.53)]
    assert MODEL.features(path, every=2).shape == (4, 3)
    with pytest.raises(GridsightError, match="every 0"):
        MODEL.stream(path, every=0)


def test_a_folder_gives_its_videos_among_its_images(tmp_path):
    write_video(tmp_path / "b.mp4", moving(2))
    for name in ("a.png", "c.png"):
        Image.fromarray(picture()).save(tmp_path / name)
    assert [result.frame for result in MODEL.stream(tmp_path)] == [None, 0, 1, None]


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_frames_are_turned_as_a_player_turns_them(degrees, mirrored, tmp_path):
    stored = picture((0, 32, 16), size=(192, 128))  # Large enough to be decoded at half size.
    turn = lambda stream: stream.set_display_rotation(degrees, hflip=mirrored)  # noqa: E731
    (result,) = MODEL.stream(write_video(tmp_path / "a.mp4", [stored], prepare=turn))
    shown = np.rot90(stored, degrees // 90)[:, :: -1 if mirrored else 1]
    assert (result.height, result.width) == shown.shape[:2] == result.draw().size[::-1]
    np.testing.assert_allclose(result.boxes, MODEL.predict(shown).boxes, atol=2)


def test_wide_pixels_are_made_square(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    (result,) = MODEL.stream(write_video(tmp_path / "a.mp4", [picture((0, 20, 8))], prepare=widen))
    assert (result.width, result.height) == (192, 64)
    np.testing.assert_allclose(result.boxes, [[40, 8, 72, 24]], atol=2)


def test_a_stream_holds_only_a_few_frames(tmp_path, monkeypatch):
    monkeypatch.setattr("gridsight.core.threads.usable_cores", lambda: 2)
    alive = weakref.WeakSet()
    for result in MODEL.stream(write_video(tmp_path / "a.mp4", moving(30) * 3), track=True):
        alive.add(result.source)
        assert len(alive) < 10


def test_a_list_holds_no_frames_and_can_still_be_drawn(tmp_path):
    path = write_video(tmp_path / "a.mp4", moving(12))
    kept = pickle.loads(pickle.dumps(MODEL.predict(path)))
    assert len(pickle.dumps(kept)) < picture().nbytes
    assert [result.draw() for result in kept] == [result.draw() for result in MODEL.stream(path)]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("damage", ["cut", "zeroed"])
def test_a_damaged_file_keeps_its_good_frames_and_says_so(name, damage, tmp_path):
    noise = np.random.default_rng(0).integers(0, 30, (30, 64, 96, 1), np.uint8)
    frames = [np.maximum(*pair) for pair in zip(moving(30), noise, strict=True)]
    path = write_video(tmp_path / name, frames, **{"movflags": "+faststart"} if name == "a.mp4" else {})
    content, half = path.read_bytes(), path.stat().st_size // 2
    path.write_bytes(content[:half] + (b"" if damage == "cut" else bytes(2000) + content[half + 2000 :]))
    *results, last = MODEL.stream(path)
    assert lefts(results[:8]) == pytest.approx(range(0, 16, 2), abs=1)
    assert last.error.startswith(f"{path}: is {'cut off' if damage == 'cut' else 'damaged'}")
    assert damage == "cut" or results[-1].time == pytest.approx(2.9)


def test_what_is_no_video_is_a_failure_and_opens_no_other_file(tmp_path):
    write_video(tmp_path / "other.ts", moving(2))
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.ts\n")
    (tmp_path / "empty.mp4").touch()
    names = [tmp_path / name for name in ("list.mp4", "empty.mp4", "absent.mp4")]
    names.append(f"file://{tmp_path}/other.ts")
    results = list(MODEL.stream(names))
    assert [(type(result), result.name) for result in results] == [(Failure, str(name)) for name in names]


@pytest.mark.parametrize(
    ("platform", "wanted"),
    [
        ("linux", ("/dev/video1", "v4l2")),
        ("darwin", ("1:none", "avfoundation")),
        ("win32", ("video=B", "dshow")),
    ],
)
def test_a_camera_is_opened_by_each_systems_own_name(platform, wanted, monkeypatch):
    def absent(name, mode, format, **_):
        assert (name, format) == wanted
        raise av.error.FileNotFoundError(2, "No such device")

    kinds = {"A": "video", "Microphone": "audio", "B": "video"}
    devices = [av.DeviceInfo(name, "", False, [kind]) for name, kind in kinds.items()]
    monkeypatch.setattr(av, "enumerate_input_devices", lambda _: devices)
    monkeypatch.setattr(av, "open", absent)
    with monkeypatch.context() as patch:
        patch.setattr(video.sys, "platform", platform)
        (failure,) = MODEL.stream(1)
    assert failure.error.startswith("camera 1: cannot be read (No such device)")


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rtsp://admin:secret@cam:554/live/1", "rtsp://cam:554/live/1"),
        ("rtsp://admin:se@c/r#e?t@cam/live", "rtsp://cam/live"),
        ("http://cam/video.cgi?user=admin&pwd=secret", "http://cam/video.cgi"),
        ("http://cam/video.cgi?pwd=se@cret", "http://..."),
        ("rtsp://cam/user=admin_password=secret_channel=1.sdp", "rtsp://cam/"),
    ],
)
def test_a_urls_password_is_never_shown(url, shown):
    assert (str(Video(url)), repr(Video(url))) == (shown, f"<Video {shown}>")


def test_a_live_source_gives_its_newest_frame():
    parts, busy = [part(pixels) for pixels in moving(40)], threading.Event()

    def respond(handler):
        begin_stream(handler)
        while not busy.wait(0.01):
            handler.wfile.write(parts[0])
        handler.wfile.write(b"".join(parts))

    with serving(respond) as url:
        results = MODEL.stream(url)
        first = next(results)
        reader = next(thread for thread in threading.enumerate() if thread.name == "gridsight-live")
        busy.set()  # Forty frames arrive while the program is busy with the first.
        reader.join()
        (newest,) = results
    assert lefts([first, newest]) == pytest.approx([0, 78], abs=1)
    assert newest.frame >= first.frame + 40
    assert "secret" not in f"{newest.name} {newest.source!r} {newest.to_records()}"


def test_a_recording_behind_a_url_loses_no_frame(tmp_path):
    content = write_video(tmp_path / "a.mp4", moving(30), movflags="+faststart").read_bytes()

    def respond(handler):
        handler.send_response(200)
        handler.send_header("Content-Length", str(len(content)))
        handler.end_headers()
        handler.wfile.write(content)

    with serving(respond) as url:
        assert [result.frame for result in MODEL.stream(url)] == list(range(30))


def test_a_refused_or_silent_stream_is_a_failure_without_its_password(monkeypatch):
    monkeypatch.setattr(video, "TIMEOUT_SECONDS", 0.2)
    done = threading.Event()
    with serving(lambda handler: handler.send_error(403)) as refusing, serving(lambda _: done.wait()) as mute:
        refused, silent = MODEL.stream([refusing, mute])
        done.set()
        with pytest.raises(GridsightError) as caught, Video(refusing).open():
            pass
    assert "403" in refused.error
    assert "sent nothing" in silent.error
    assert "secret" not in f"{refused} {silent} {traceback.format_exception(caught.value)}"


def test_tracks_last_through_weak_and_missed_frames_and_count_once(tmp_path):
    def frame(step):
        red = [] if step == 12 else [(0, 2 * step, 8, 110 if 4 <= step < 8 else 255)]
        return picture(*red, *[(1, 70 - 2 * step, 40)] * (step > 5), *[(2, 70, 4)] * (step == 9))

    path = write_video(tmp_path / "a.mp4", [frame(step) for step in range(20)])
    results = list(MODEL.stream([path, path], track=True))
    ids = {(label, track) for one in results for label, track in zip(one.labels, one.tracks, strict=True)}
    assert {one for one in ids if one[1] > 0} == {("red", 1), ("green", 2), ("red", 3), ("green", 4)}
    assert ("blue", -1) in ids
    assert Totals(results).counts == {"red": 2, "green": 2}
    assert [one.to_json()["detections"][0]["track"] for one in results[:2]] == [None, 1]
    for tracked, plain in zip(results, MODEL.stream([path, path]), strict=True):
        np.testing.assert_array_equal(tracked.boxes, plain.boxes)


def test_a_programs_own_frames_are_tracked_too():
    assert [one.tracks.tolist() for one in MODEL.stream(iter(moving(3)), track=True)] == [[-1], [1], [1]]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.ts"])
def test_any_damage_gives_frames_or_a_failure(name, tmp_path):
    content = np.fromfile(write_video(tmp_path / name, moving(6)), np.uint8)
    random = np.random.default_rng(0)
    for _ in range(25):
        damaged = content.copy()
        damaged[random.integers(len(content), size=6)] = random.integers(256, size=6)
        damaged.tofile(tmp_path / name)
        times = [one.time for one in MODEL.stream(tmp_path / name) if not isinstance(one, Failure)]
        assert times == sorted(times)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_sound_that_outlasts_the_picture_is_no_damage(name, tmp_path):
    def add_sound(stream):
        sound = stream.container.add_stream("aac", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 16000), np.float32), "fltp", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        stream.container.mux([*sound.encode(silence), *sound.encode(None)])

    path = write_video(tmp_path / name, moving(3), prepare=add_sound)
    assert [result.frame for result in MODEL.stream(path)] == [0, 1, 2]
