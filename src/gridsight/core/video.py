"""Video files, cameras and streams: naming them, opening them through PyAV, and their frames as images."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from PIL import Image

from gridsight.core.errors import UnreadableImage
from gridsight.core.images import Decoded, LazyImage

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".asf", ".avi", ".flv", ".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mkv", ".mov"}
    | {".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv"}
)
TIMEOUT_SECONDS = 10

# FFmpeg goes by content, and would otherwise follow a playlist named `.mp4` to other files.
_FILE_FORMATS = "asf,avi,flv,h264,hevc,matroska,mov,mpeg,mpegts,mpegvideo,mxf,ogg"
_SCHEMES = ("http", "https", "rtmp", "rtmps", "rtp", "rtsp", "rtsps", "tcp", "udp")
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+]+)://(.*)", re.DOTALL)


def is_video(name: str) -> bool:
    return name[name.rfind(".") :].lower() in VIDEO_SUFFIXES


def is_url(given: object) -> bool:
    return isinstance(given, str) and bool(_URL.match(given))


@dataclass(frozen=True, repr=False)
class Video:
    location: Path | str | int
    """A file, a stream's URL or a camera's number. It may hold a password, so show `str(video)` instead."""

    def __str__(self) -> str:
        if isinstance(self.location, str):
            return _without_secrets(self.location)
        return f"camera {self.location}" if isinstance(self.location, int) else str(self.location)

    def __repr__(self) -> str:
        return f"<Video {self}>"

    @property
    def is_file(self) -> bool:
        return isinstance(self.location, Path)

    @contextmanager
    def open(self) -> Iterator["InputContainer"]:
        """FFmpeg's errors, here or in the block, are raised as `UnreadableImage`."""
        try:
            import av
        except ImportError:
            raise UnreadableImage(f"{self}: video needs an extra: pip install 'gridsight[video]'") from None
        try:
            name, format, options = self._arguments()
            timeout = None if self.is_file else TIMEOUT_SECONDS
            with av.open(name, "r", format, container_options=options, timeout=timeout) as container:
                if not container.streams.video:
                    raise UnreadableImage(f"{self}: has no video track; leave it out")
                yield container
        except av.FFmpegError as error:
            # Not chained, since FFmpeg's own message spells out the whole URL.
            if isinstance(error, av.ExitError):
                raise UnreadableImage(
                    f"{self}: sent nothing for {TIMEOUT_SECONDS} seconds; check that it is running"
                ) from None
            raise UnreadableImage(
                f"{self}: cannot be read ({error.strerror}); check {self._causes()}"
            ) from None

    def _causes(self) -> str:
        if isinstance(self.location, str):
            return "its address and password, and over TLS that its certificate is trusted"
        return "that it is a whole video file" if self.is_file else "that it is plugged in and not in use"

    def _arguments(self) -> tuple[str, str | None, dict[str, str]]:
        """The name, format and options by which FFmpeg opens it."""
        location = self.location
        if isinstance(location, Path):
            return f"file:{location}", None, {"protocol_whitelist": "file", "format_whitelist": _FILE_FORMATS}
        if isinstance(location, int):
            return _camera_arguments(location)
        scheme, _, rest = location.partition("://")
        if (scheme := scheme.lower()) not in _SCHEMES:
            raise UnreadableImage(f"{self}: a stream's URL must start with one of {', '.join(_SCHEMES)}")
        options = {"protocol_whitelist": ",".join((*_SCHEMES, "crypto", "httpproxy", "tls"))}
        if scheme.startswith("rtsp"):  # Over UDP, a lost packet smears the picture.
            options["rtsp_flags"] = "prefer_tcp"
        if scheme.endswith("s"):
            import ssl

            options["tls_verify"] = "1"
            if authorities := ssl.get_default_verify_paths().cafile:
                options["ca_file"] = authorities
        return f"{scheme}://{rest}", None, options


def _camera_arguments(number: int) -> tuple[str, str, dict[str, str]]:
    if sys.platform == "darwin":  # The default of 29.97 frames a second is refused by Apple's cameras.
        return f"{number}:none", "avfoundation", {"framerate": "30"}
    if sys.platform == "win32":  # DirectShow knows cameras only by name.
        import av

        names = [one.name for one in av.enumerate_input_devices("dshow") if "video" in one.media_types]
        if number >= len(names):
            raise UnreadableImage(f"camera {number}: this machine has {len(names)}, numbered from 0")
        return f"video={names[number]}", "dshow", {}
    return f"/dev/video{number}", "v4l2", {}


def _without_secrets(url: str) -> str:
    """The scheme, host and path. Cameras take passwords before the host, in the query, or in the path."""
    scheme, _, rest = url.partition("://")
    # Not `urlsplit`: people paste passwords with a bare `/`, `#` or `?`, which it would take for the path.
    before, _, place = rest.rpartition("@")
    if "=" in before:  # The `@` may be within a parameter, and what follows it the rest of a password.
        return f"{scheme}://..."
    return f"{scheme}://" + re.sub(r"[?#;].*|[^/?#;]*=.*", "", place, count=1, flags=re.DOTALL)


class Display(NamedTuple):
    """How players show a video's stored frames."""

    pixel_aspect: float
    """The width of a pixel over its height."""
    turn: Image.Transpose | None


@dataclass(frozen=True, eq=False)
class Frame(LazyImage):
    video: Video
    index: int
    """From 0, counting the frames that were skipped."""
    time: float
    """Seconds since the first frame."""
    interval: float = field(repr=False)
    """The usual number of seconds until the next frame that is used."""
    live: bool = field(repr=False)
    display: Display = field(repr=False)
    pts: int | None = field(repr=False)
    """The timestamp by which the file knows it."""
    stored: "VideoFrame | None" = field(repr=False)

    def follows(self, other: "Frame | None") -> bool:
        """Whether it comes later in the same reading of the same video."""
        return other is not None and other.video == self.video and other.index < self.index

    def without_pixels(self) -> Self:
        """For keeping: it is read from the file again if it is ever drawn."""
        return replace(self, stored=None)

    def decode(self, short_side: int) -> Decoded:
        """As a player shows it. Like a JPEG, it is halved for as long as it still has `short_side`."""
        from av.video.reformatter import VideoReformatter

        stored = self.stored or self._read_again()
        size = (max(1, round(stored.width * self.display.pixel_aspect)), stored.height)
        factor = next((one for one in (8, 4, 2) if 0 < short_side * one <= min(size)), 1)
        width, height = (side // factor for side in size)
        # A reformatter of its own, because an ensemble's threads may convert one frame at once.
        rgb = VideoReformatter().reformat(stored, width, height, "rgb24", interpolation="AREA", threads=1)
        image = Image.fromarray(rgb.to_ndarray())
        if self.display.turn is None:
            return Decoded(image, size)
        upright = image.transpose(self.display.turn)
        return Decoded(upright, size if upright.size == image.size else size[::-1])

    def _read_again(self) -> "VideoFrame":
        with self.video.open() as container:
            stream = container.streams.video[0]
            if self.pts is not None:
                container.seek(self.pts, stream=stream)
                for stored in container.decode(stream):
                    if stored.pts == self.pts:
                        return stored
        raise UnreadableImage(f"{self.video}: cannot seek to frame {self.index}; use `stream`, not `predict`")
