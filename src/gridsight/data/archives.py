"""A .zip as it was downloaded, unpacked once into the cache."""

import hashlib
import logging
import lzma
import shutil
import stat
import tempfile
import zipfile
import zlib
from pathlib import Path

from gridsight.core.errors import GridsightError
from gridsight.core.files import cache_folder, create_folder
from gridsight.data import limits, names
from gridsight.data.listing import is_litter
from gridsight.data.problems import quoted

log = logging.getLogger("gridsight")

_BY_HAND = "unpack it yourself and name the folder"
# RuntimeError is for a password or an unknown compression method.
_FAILURES = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError, EOFError, RuntimeError, ValueError)


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def unpacked(path: Path) -> Path:
    """The folder with the archive's files. An archive with other contents gets another folder."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = _members(archive, path)
            listing = repr([(parts, member.CRC, member.file_size) for parts, member in members.items()])
            home = cache_folder().absolute() / "unpacked" / hashlib.sha256(listing.encode()).hexdigest()[:16]
            folder = home / (path.stem.strip(". ") or "data")
            if not folder.is_dir():
                _extract(archive, members, path, folder)
    except _FAILURES as error:
        reason = "it needs a password" if "password" in str(error) else error
        raise GridsightError(
            f"{path}: cannot be unpacked ({reason}): download it again, or {_BY_HAND}"
        ) from error
    inside = list(folder.iterdir())
    return inside[0] if len(inside) == 1 and inside[0].is_dir() else folder


def _members(archive: zipfile.ZipFile, path: Path) -> dict[tuple[str, ...], zipfile.ZipInfo]:
    """The files to unpack, by the parts of their paths."""
    if len(archive.infolist()) > limits.MAX_ARCHIVE_FILES:
        raise GridsightError(f"{path}: has over the limit of {limits.MAX_ARCHIVE_FILES:,} files: {_BY_HAND}")
    members: dict[tuple[str, ...], zipfile.ZipInfo] = {}
    for member in archive.infolist():
        name = _name_of(member).replace("\\", "/")
        parts = tuple(names.path_parts(name))
        if name.endswith("/") or not parts:
            continue
        # On Windows, a part with a drive starts a new path.
        if name.startswith("/") or ".." in parts or any(part[1:2] == ":" for part in parts):
            raise GridsightError(
                f"{path}: {quoted(name)} would lie outside its folder: do not trust the file"
            )
        if any(map(is_litter, parts)):
            continue
        if stat.S_ISLNK(member.external_attr >> 16):
            raise GridsightError(f"{path}: {quoted(name)} is a link, which is never unpacked: {_BY_HAND}")
        if members.setdefault(parts, member).CRC != member.CRC:
            raise GridsightError(f"{path}: holds two files called {quoted(name)}: {_BY_HAND}")
    return members


def _name_of(member: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 names without the flag that says so, and `zipfile` then takes them for DOS's."""
    try:
        return member.filename if member.flag_bits & 0x800 else member.filename.encode("cp437").decode()
    except UnicodeError:
        return member.filename


def _extract(
    archive: zipfile.ZipFile, members: dict[tuple[str, ...], zipfile.ZipInfo], path: Path, folder: Path
) -> None:
    # `zipfile` never yields more than a member's stated size, so the sum can be trusted.
    size = sum(member.file_size for member in members.values())
    if size > max(limits.MAX_SMALL_FILE_BYTES, limits.MAX_ARCHIVE_GROWTH * path.stat().st_size):
        raise GridsightError(
            f"{path}: would grow over the limit of {limits.MAX_ARCHIVE_GROWTH} times its size: {_BY_HAND}"
        )
    create_folder(folder.parent)
    if size > shutil.disk_usage(folder.parent).free:
        raise GridsightError(
            f"{path}: needs {size / 1e9:,.1f} GB, more than is free in {folder.parent.parent}: "
            f"set GRIDSIGHT_CACHE to a larger disk, or {_BY_HAND}"
        )
    log.info("Unpacking %s to %s; this happens once", path, folder)
    with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder.parent) as scratch:
        (unfinished := Path(scratch, "files")).mkdir()
        for parts, member in members.items():
            (target := unfinished.joinpath(*parts)).parent.mkdir(parents=True, exist_ok=True)
            with archive.open(member) as packed, target.open("xb") as file:
                shutil.copyfileobj(packed, file)
        try:
            unfinished.rename(folder)
        except OSError:
            if not folder.is_dir():  # Otherwise another process finished first.
                raise
