"""Benchmark datasets by name: downloaded once, and laid out as a folder that the readers know."""

import logging
import os
import shutil
from pathlib import Path

from gridsight.core.errors import GridsightError
from gridsight.core.files import cache_folder

log = logging.getLogger("gridsight")

BENCHMARKS = ("cifar10", "cifar100", "svhn", "voc2007", "voc2012", "voc07+12", "voc07++12")


def locate_dataset(data: str | os.PathLike[str]) -> Path:
    """`data` itself, unless it is a benchmark's name and no file or folder is called that.

    A .zip is returned as it is, because the readers take it as they take a folder.
    """
    if not isinstance(data, str) or data not in BENCHMARKS or Path(data).exists():
        return Path(data)
    folder = cache_folder() / "datasets" / data
    if not folder.is_dir():
        try:
            _prepare(data, folder)
        except (OSError, RuntimeError, EOFError) as error:  # torchvision's failed checksum is a RuntimeError.
            raise GridsightError(f"{data}: cannot be downloaded to {folder.parent} ({error})") from error
    return folder


def _prepare(name: str, folder: Path) -> None:
    from filelock import FileLock

    from gridsight.downloads.layouts import lay_out

    archives = folder.with_name("archives")
    archives.mkdir(parents=True, exist_ok=True)
    with FileLock(archives / ".lock"):
        if folder.is_dir():  # Another process made it while this one waited.
            return
        log.info("Downloading %s to %s; this happens once", name, folder)
        unfinished = folder.with_name(".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        lay_out(name, archives, unfinished)
        unfinished.rename(folder)
