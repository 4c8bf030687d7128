"""Lines and numbers from label files, within the stated limits."""

import codecs
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import msgspec

from gridsight.data.limits import MAX_DATASET_FILE_BYTES, MAX_LINE_CHARACTERS
from gridsight.data.problems import BadLabel, quoted

NOT_UTF8 = "is not UTF-8 text: save it with the UTF-8 encoding (in Excel, as CSV UTF-8)"

_MAX_COORDINATE = 1e9
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d?,\d{3}")
_GROUPED = re.compile(r"-?\d{1,3}(?:([,.])\d{3}(?!\1)[,.]\d+|([\s'])\d{3}(?:[,.]\d+)?)")
_NUMBER = re.compile(r"[-+]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]+)?")
START_BYTES = 2**16


@contextmanager
def opened(path: Path, max_bytes: int, *, binary: bool = False) -> Iterator[IO[Any]]:
    """An open label file, whose failures to be read or decoded become a `BadLabel`."""
    try:
        if path.stat().st_size > max_bytes:
            raise BadLabel(path, f"is larger than the limit of {max_bytes // 2**20:,} MiB")
        with path.open("rb") if binary else path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise BadLabel(path, NOT_UTF8) from error
    except OSError as error:
        raise BadLabel(path, f"cannot be read ({error.strerror})") from error


_TRUE, _FALSE = ("1", "1.0", "1,0", "true", "yes"), ("", "0", "0.0", "0,0", "false", "no", "unspecified")


def start_of(path: Path) -> bytes:
    """A file's first bytes. NULs are dropped so that UTF-16 is recognised as well."""
    with opened(path, max_bytes=2**63, binary=True) as file:
        return file.read(START_BYTES).replace(b"\0", b"")


def sample_of(path: Path) -> bytes:
    """Enough of a file's text to tell its format by, without a byte order mark."""
    return start_of(path).lstrip(codecs.BOM_UTF8 + codecs.BOM_UTF16)


def json_document(path: Path, schema: Any, what: str) -> Any:
    """A JSON file, checked against `schema`. `what` is as in "is not a COCO file"."""
    with opened(path, MAX_DATASET_FILE_BYTES, binary=True) as file:
        data = file.read()
        if b"\0" in data[:4]:
            raise BadLabel(path, NOT_UTF8)
        start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
        try:
            return msgspec.json.decode(memoryview(data)[start:], type=schema, strict=False)
        except RecursionError as error:
            raise BadLabel(path, f"is nested too deeply to be {what}") from error
        except msgspec.ValidationError as error:
            raise BadLabel(path, f"is not {what}: {error}") from error
        except msgspec.DecodeError as error:
            byte = re.search(r"\(byte (\d+)\)", str(error))
            line = data.count(b"\n", 0, int(byte[1])) + 1 if byte else 0
            raise BadLabel(path, f"is not valid JSON: {error}", line) from error


def lines(path: Path, max_bytes: int) -> Iterator[str]:
    """A text file's lines, with their ends."""
    with opened(path, max_bytes) as file:
        for at, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
            if len(line) > MAX_LINE_CHARACTERS:
                raise BadLabel(
                    path, f"the line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters", at
                )
            if "\0" in line:
                raise BadLabel(path, NOT_UTF8)
            yield line


def entries(path: Path, max_bytes: int) -> Iterator[tuple[int, str]]:
    """The lines that are neither blank nor a `#` comment, trimmed, each after its number."""
    trimmed = enumerate(map(str.strip, lines(path, max_bytes)), 1)
    return ((at, line) for at, line in trimmed if line and not line.startswith("# ") and line != "#")


def number(text: str, what: str, *, comma_is_decimal: bool = False) -> float:
    """A coordinate written with a decimal point or a decimal comma; ValueError says what else it is."""
    if "," in text and not comma_is_decimal and _MAYBE_THOUSANDS.fullmatch(text.strip()):
        raise ValueError(
            f"{what} is {quoted(text)}, and its comma may mark decimals or thousands: write it without"
        )
    try:
        value = float(text)
    except ValueError:
        value = float(plain) if is_number(plain := _ungrouped(text).replace(",", ".").strip()) else math.nan
    if not abs(value) < _MAX_COORDINATE:
        raise ValueError(
            f"{what} is {quoted(text)}, not a usable number" if text.strip() else f"{what} is missing"
        )
    return value


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def has_decimal_comma(text: str) -> bool:
    return text.rfind(",") > text.rfind(".")


def _ungrouped(text: str) -> str:
    """Without a thousands separator that cannot be a decimal mark: `1,234.5`, `1.234,5`, `1 234`."""
    grouped = _GROUPED.fullmatch(text)
    return text.replace(grouped[1] or grouped[2], "") if grouped else text


def stated_size(width: str | float | None, height: str | float | None) -> tuple[float, float]:
    """Zeros unless both are numbers: the image has the last word on its size anyway."""
    try:
        return float(width or 0), float(height or 0)
    except ValueError:
        return 0, 0


def is_flag(text: str) -> bool:
    return text.strip().lower() in _TRUE + _FALSE


def flag(text: str, what: str) -> bool:
    if is_flag(text):
        return text.strip().lower() in _TRUE
    raise ValueError(f"{what} is {quoted(text)}, not 0 or 1")
