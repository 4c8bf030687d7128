"""A video's frames: each in turn from a recording, and always the newest from a live source."""

import errno
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from gridsight.core.errors import UnreadableImage
from gridsight.core.images import MAX_PIXELS
from gridsight.core.results import Failure
from gridsight.core.threads import usable_cores
from gridsight.core.video import Display, Frame, Video

if TYPE_CHECKING:
    from av import Packet, VideoFrame, VideoStream
    from av.container import InputContainer

log = logging.getLogger("gridsight")

_USUAL_RATE = 25
_MOST_THREADS = 8
_SHORTFALL_SECONDS = 0.25
"""A whole file may end this much before the duration in its header."""

# By the signs of a, b, c and d in FFmpeg's display matrix, which shows (x, y) at (ax + cy, bx + dy).
_TURNS = {
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
}


def read_frames(video: Video, every: int = 1) -> Iterator[Frame | Failure]:
    """Every Nth frame, and then a `Failure` if the video could not all be read."""
    try:
        with ExitStack() as stack:
            container = stack.enter_context(video.open())
            decoder = _Decoder(video, container, every)
            if decoder.live:  # From here on, only the thread that reads the source may close it.
                yield from _newest(decoder.frames(), every, stack.pop_all())
            else:
                yield from (frame for frame in decoder.frames() if frame.index % every == 0)
    except UnreadableImage as error:
        yield Failure(video, str(error))


class _Decoder:
    def __init__(self, video: Video, container: "InputContainer", every: int) -> None:
        self._video, self._container, self._every = video, container, every
        self._stream = container.streams.video[0]
        # A recording behind a URL has a length, and none of its frames may be dropped.
        self.live = not video.is_file and not container.duration and (container.size or 0) <= 0
        self._period = 1 / float(self._stream.guessed_rate or _USUAL_RATE)
        self._damaged, self._end = False, 0.0
        if (codec := self._stream.codec_context) is None:
            raise UnreadableImage(f"{video}: FFmpeg has no decoder for it; convert it to H.264")
        codec.options = {"max_pixels": str(MAX_PIXELS)}
        codec.thread_count = min(usable_cores(), _MOST_THREADS)
        # A frame on each thread is fastest, but delays every frame by that many.
        codec.thread_type = "SLICE" if self.live else "AUTO"

    def frames(self) -> Iterator[Frame]:
        """Raises `UnreadableImage` after the last, if some were lost."""
        display, origin, seconds = None, None, -self._period
        for index, stored in enumerate(self._decoded()):
            display = display or _display(self._stream, stored)
            if (clock := self._clock(stored)) is None:
                seconds += self._period
            else:
                if (
                    origin is None or clock - origin < seconds - 1
                ):  # Joined recordings start their time again.
                    origin = clock - (seconds + self._period)
                seconds = max(seconds, clock - origin)
            interval = self._period * self._every
            yield Frame(self._video, index, seconds, interval, self.live, display, stored.pts, stored)
        if display is None:
            raise UnreadableImage(f"{self._video}: has no frame that can be decoded")
        if self.live:
            log.warning("%s: the stream has ended", self._video)
        else:
            self._require_whole()

    def _clock(self, stored: "VideoFrame") -> float | None:
        """Seconds from any origin, if the source tells."""
        from av.format import Flags

        format = self._container.format
        if format.flags & Flags.no_timestamps.value:
            return time.monotonic() if self.live else None
        # AVI has no presentation times, and those that FFmpeg makes up are out of order.
        ticks = stored.dts if format.name == "avi" else stored.pts
        return None if ticks is None or not stored.time_base else float(ticks * stored.time_base)

    def _decoded(self) -> Iterator["VideoFrame"]:
        """It goes on past damage, as a player does."""
        import av

        for packet in self._packets():
            # Of every track, since the sound may last longer than the picture.
            if packet.pts is not None and packet.time_base:
                length = float((packet.duration or 0) * packet.time_base) or self._period
                self._end = max(self._end, float(packet.pts * packet.time_base) + length)
            if packet.stream_index != self._stream.index:
                continue
            try:
                frames = self._stream.decode(packet)
            except av.FFmpegError:
                self._damaged = True
                continue
            self._damaged |= packet.is_corrupt or any(frame.is_corrupt for frame in frames)
            yield from frames

    def _packets(self) -> Iterator["Packet[Any]"]:
        while True:
            try:
                yield from self._container.demux()
                return
            except BlockingIOError:  # On macOS, a camera whose next frame is not ready.
                time.sleep(0.002)
            except OSError as error:
                # This is how FFmpeg reports that a server has closed a response of unknown length.
                if self.live and isinstance(self._video.location, str) and error.errno == errno.EIO:
                    return
                raise

    def _require_whole(self) -> None:
        promised = (self._container.duration or 0) / 1e6
        if 0 < self._end < promised - _SHORTFALL_SECONDS:
            raise UnreadableImage(
                f"{self._video}: is cut off at {self._end:.1f} of {promised:.1f} seconds; "
                "the frames before that were used"
            )
        if self._damaged:
            raise UnreadableImage(f"{self._video}: is damaged; the frames that could be decoded were used")


def _display(stream: "VideoStream", first: "VideoFrame") -> Display:
    turn = None
    if (matrix := first.side_data.get("DISPLAYMATRIX")) is not None:
        a, b, _, c, d = np.sign(np.frombuffer(bytes(matrix), np.int32)[:5]).tolist()
        turn = _TURNS.get((a, b, c, d))
    aspect = float(stream.sample_aspect_ratio or 1)
    return Display(aspect if 1 / 4 <= aspect <= 4 else 1, turn)


def _newest(frames: Iterator[Frame], every: int, source: ExitStack) -> Iterator[Frame]:
    """The latest of `frames`, which a thread reads as they come, at least `every` after the one before."""
    changed, stop = threading.Condition(), threading.Event()
    latest: Frame | None = None
    ending: list[Exception | None] = []

    def read() -> None:
        nonlocal latest
        error = None
        try:
            with source:
                for frame in frames:
                    if stop.is_set():
                        break
                    with changed:
                        latest = frame
                        changed.notify()
        except Exception as caught:
            error = caught
        with changed:
            ending.append(error)
            changed.notify()

    reader = threading.Thread(target=read, name="gridsight-live", daemon=True)
    reader.start()
    wanted = 0
    try:
        while True:
            with changed:
                while (latest is None or latest.index < wanted) and not ending:
                    changed.wait(0.2)  # On Windows, an endless wait would not hear Ctrl-C.
                frame = latest
            if frame is None or frame.index < wanted:
                break
            wanted = frame.index + every
            yield frame
        if ending[0]:
            raise ending[0]
    finally:
        stop.set()
        reader.join(1)  # So that a camera is free again, unless it has stalled.
