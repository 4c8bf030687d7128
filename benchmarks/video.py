"""Frames a second from a video, beside the same frames as a list of arrays, and memory over a long video.

    python benchmarks/video.py runs/bccd            # any detector
    python benchmarks/video.py runs/bccd --quick

The video pans across a dataset's photos. With ULTRALYTICS_PYTHON set, ultralytics' own video loop is timed
too, on OpenVINO and at the size that gridsight's network sees. Memory is read from /proc, so it needs Linux.
"""

import itertools
import os
import statistics
import tempfile
import time
from pathlib import Path

import av
import harness
from harness import argument_parser, dataset, processor, row
from PIL import Image

import gridsight
from gridsight.data.inputs import find_inputs, has_frames
from gridsight.writers.video import video_encoder

RATE = 30
SIZES = ((640, 360), (1280, 720), (1920, 1080))


def write_pan(path: Path, photos: list[Path], size: tuple[int, int], count: int) -> Path:
    """Two seconds of each photo, sliding a pixel or more in every frame."""
    (width, height), steps = size, 2 * RATE
    stride = width // 320
    with video_encoder(path, 1 / RATE, "") as add:
        for index in range(count):
            if not (step := index % steps):
                photo = Image.open(photos[index // steps % len(photos)]).convert("RGB")
                photo = photo.resize((width + stride * steps, height))
            add(photo.crop((stride * step, 0, stride * step + width, height)), index / RATE)
    return path


def loop_to(path: Path, clip: Path, minutes: float) -> Path:
    """`clip` over and over, without encoding it again."""
    with av.open(str(clip)) as source, av.open(str(path), "w") as out:
        stream = out.add_stream_from_template(original := source.streams.video[0])
        packets = [(bytes(one), one.is_keyframe) for one in source.demux(original) if one.size]
        for index, (data, key) in enumerate(harness.repeated(packets, round(minutes * 60 * RATE))):
            packet = av.Packet(data)
            packet.stream, packet.time_base, packet.is_keyframe = stream, original.time_base, key
            packet.pts = packet.dts = round(index / RATE / original.time_base)
            out.mux(packet)
    return path


def speed(model: gridsight.Model, source: object, out: Path | None = None, **options: bool) -> tuple:
    """Frames a second, and the processor's milliseconds for each."""
    started, cpu = time.monotonic(), time.process_time()
    with gridsight.writer(model, source if out else (), draw=out) as write:
        count = sum(1 for _ in map(write, model.stream(source, **options)))
    return count / (time.monotonic() - started), 1000 * (time.process_time() - cpu) / count


def compare(model: gridsight.Model, clip: Path, rounds: int) -> None:
    with av.open(str(clip)) as container:
        arrays = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    height, width, _ = arrays[0].shape
    model.predict(arrays[:8], track=True)
    ways = {
        "list of arrays": lambda: speed(model, arrays),
        "video": lambda: speed(model, clip),
        "video, tracked": lambda: speed(model, clip, track=True),
        "video, drawn": lambda: speed(model, clip, clip.with_name("drawn")),
    }
    turns = [[way() for way in ways.values()] for _ in range(rounds)]
    medians = [list(map(statistics.median, zip(*runs, strict=True))) for runs in zip(*turns, strict=True)]
    for name, (rate, cpu) in zip(ways, medians, strict=True):
        row(f"{width} by {height}", name, f"{rate:.1f}", f"{rate / medians[0][0]:.2f}", f"{cpu:.1f}")
    if "ULTRALYTICS_PYTHON" in os.environ:
        seen = model.card.resize.input_size((width, height))
        peer = harness.ultralytics("speed", clip, "--size", *seen[::-1], "--classes", len(model.card.classes))
        name, rate = (
            f"ultralytics YOLO11n at {seen[0]} by {seen[1]}, {peer['mode']}",
            peer["images_per_second"],
        )
        row(f"{width} by {height}", name, f"{rate:.1f}", f"{rate / medians[0][0]:.2f}", "")


def memory(model: gridsight.Model, long: Path, minutes: float, every: int) -> None:
    """Every frame is decoded. Those that are predicted are also tracked, drawn and written to a table."""
    marks, totals = (minutes * share for share in itertools.count(0.1, 0.2)), gridsight.Totals()
    mark = next(marks)
    with gridsight.writer(model, long, draw=long.with_name("drawn"), csv=long.with_suffix(".csv")) as write:
        for result in model.stream(long, every=every, track=True):
            write(result)
            totals.add(result)
            if result.time / 60 >= mark:
                pages = int(Path("/proc/self/statm").read_text().split()[1])
                row(f"{mark:.3g}", totals.frames, round(pages * os.sysconf("SC_PAGE_SIZE") / 1e6))
                mark = next(marks)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("model", help="a detector")
    parser.add_argument("--photos", default="bccd", help="a dataset's name, or a folder")
    parser.add_argument("--every", type=int, default=30, help="for the long video")
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    frames, rounds, minutes = (20, 1, 0.5) if arguments.quick else (120, 3, 60)
    photos = [path for path in find_inputs([dataset(arguments.photos)]) if not has_frames(path)]
    model = gridsight.load(arguments.model, device="cpu")
    print(f"{model} on {processor()}")
    with tempfile.TemporaryDirectory() as scratch:
        clips = [write_pan(Path(scratch, f"{size[1]}.mp4"), photos, size, frames) for size in SIZES]
        row("minutes of video", "frames predicted", "resident MB")
        memory(model, loop_to(Path(scratch, "long.mp4"), clips[0], minutes), minutes, arguments.every)
        row("frame", "source", "frames/s", "of the list's", "CPU ms a frame")
        for clip in clips:
            compare(model, clip, rounds)


if __name__ == "__main__":
    main()
