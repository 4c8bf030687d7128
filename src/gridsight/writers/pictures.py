"""Predictions drawn on copies of their images and videos."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

from PIL import Image, PngImagePlugin

from gridsight.core.errors import UnreadableImage
from gridsight.core.files import Output, expanded, require_writable
from gridsight.core.results import Failure, Result
from gridsight.core.video import Frame, Video, is_video
from gridsight.data.listing import DRAWING_MARK, is_crop, is_drawing
from gridsight.writers.targets import WHOLE, Origin, Targets, Write, origin_of
from gridsight.writers.video import AddFrame, video_encoder


def _was_drawn(path: Path) -> bool:
    """By a comment in the file's header."""
    if not is_video(path.name):
        return is_drawing(path)
    try:
        with Video(path).open() as container:
            return container.metadata.get("comment") == DRAWING_MARK
    except UnreadableImage:
        return False


PICTURE = Output("one of gridsight's drawings", _was_drawn)


@contextmanager
def picture_writer(folder: Path, inputs: Sequence[Origin], shard: slice = WHOLE) -> Iterator[Write]:
    """A JPEG, PNG or MP4 for each of `inputs`, under its own name."""
    targets = Targets(folder, inputs, _drawing_name)
    require_writable(folder / "any")
    for one in inputs[shard]:
        if targets[one].exists():
            PICTURE.check(targets[one])
    previous: Frame | None = None
    add_frame: AddFrame

    def write(result: Result) -> None:
        nonlocal previous, add_frame
        if isinstance(result, Failure):
            return
        target, frame = targets[origin_of(result)], result.source
        if not isinstance(frame, Frame):
            save_picture(result.draw(), target)
            return
        if not frame.follows(previous):
            open_video.close()
            if frame.live:  # It cannot be drawn again, so a later run must not take its name.
                target = target.with_stem(f"{target.stem} {datetime.now():%Y-%m-%d %H%M%S}")
            scratch = open_video.enter_context(PICTURE.writing(target))
            add_frame = open_video.enter_context(video_encoder(scratch, frame.interval, DRAWING_MARK))
        add_frame(result.draw(), frame.time)
        previous = frame

    with ExitStack() as open_video:
        yield write


def save_picture(picture: Image.Image, path: Path) -> None:
    text = PngImagePlugin.PngInfo()
    text.add_text("Comment", DRAWING_MARK)
    # Each format takes the options that it knows. A colour profile would push the mark out of the header.
    with PICTURE.writing(path) as scratch:
        picture.save(
            scratch, quality=92, comment=DRAWING_MARK, pnginfo=text, compress_level=1, icc_profile=None
        )


def without_earlier_pictures(inputs: list[Origin], folder: Path) -> list[Origin]:
    """For inputs that enclose `folder`, as in `predict . --draw drawn` run twice, or run in shards."""
    inside = expanded(folder).resolve()
    is_inside = functools.cache(lambda parent: parent.resolve().is_relative_to(inside))
    others = [
        one
        for one in inputs
        if not (isinstance(one, Path) and is_inside(one.parent) and (is_crop(one) or _was_drawn(one)))
    ]
    return others or inputs


def _drawing_name(name: Path) -> Path:
    suffixes = (".mp4",) if is_video(name.name) else (".jpg", ".jpeg", ".png")
    return name if name.suffix.lower() in suffixes else name.with_name(name.name + suffixes[0])
