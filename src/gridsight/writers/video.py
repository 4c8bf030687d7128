"""Pictures encoded as H.264 in MP4, in the form that browsers, phones and desktop players all open."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image

from gridsight.core.threads import usable_cores

type AddFrame = Callable[[Image.Image, float], None]
"""Called with an RGB picture and its time in seconds."""

_TICKS_PER_SECOND = 90_000
_BT709 = 1
"""FFmpeg's number for the colours that players assume of HD video."""


@contextmanager
def video_encoder(path: Path, interval: float, comment: str) -> Iterator[AddFrame]:
    """`interval` is the usual number of seconds between frames. All get the size of the first."""
    import av

    tick, rate = Fraction(1, _TICKS_PER_SECOND), Fraction(1 / interval).limit_denominator(1001)
    with av.open(f"file:{path}", "w", "mp4", container_options={"movflags": "+faststart"}) as container:
        container.metadata["comment"] = comment
        # With B-frames, MP4 gets the length of a video with uneven timing wrong.
        stream = container.add_stream("h264", rate or 1, {"preset": "veryfast", "crf": "20", "bf": "0"})
        codec, last = stream.codec_context, -1
        codec.time_base, codec.pix_fmt, codec.thread_count = tick, "yuv420p", min(usable_cores(), 8)
        codec.colorspace = codec.color_primaries = codec.color_trc = _BT709

        def add(picture: Image.Image, seconds: float) -> None:
            nonlocal last
            if last < 0:  # Colour is stored for two by two pixels, so both sides must be even.
                codec.width, codec.height = (side + side % 2 for side in picture.size)
            frame = av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24").reformat(
                codec.width, codec.height, "yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG"
            )
            last = max(last + 1, round(seconds / tick))
            frame.pts, frame.duration, frame.time_base = last, round(interval / tick), tick
            container.mux(stream.encode(frame))

        yield add
        container.mux(stream.encode(None))
