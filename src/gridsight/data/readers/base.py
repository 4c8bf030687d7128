"""What a reader declares: which files are its own, which of them belong together, and how to read them."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gridsight.core.errors import GridsightError
from gridsight.data import names
from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset
from gridsight.data.paths import File
from gridsight.data.survey import Survey


def together(files: list[File], _: Survey) -> list[list[File]]:
    """For formats with a file per image."""
    return [files]


def one_per_split(files: list[File], survey: Survey) -> list[list[File]]:
    """For files that label many images: one for each split. Without splits, each is an alternative."""
    by_split: dict[str, list[File]] = {}
    for file in files:
        by_split.setdefault(survey.split_of_file(file), []).append(file)
    if "train" in by_split:
        by_split.pop("all", None)  # The splits' files were cut from it.
    for split, rivals in by_split.items():
        if len(rivals) == 1 or _are_batches(rivals, survey):
            continue
        if by_split.keys() == {"all"}:
            return [[file] for file in rivals]
        raise GridsightError(
            f"{rivals[0].path} and {rivals[1].path} both label '{split}': name the one to use, "
            "along with the other splits' files"
        )
    return [[file for split in names.SPLITS for file in by_split.get(split, [])]]


def _are_batches(files: list[File], survey: Survey) -> bool:
    """Whether each file lies with images of its own."""
    folders = {file.folder for file in files}
    return len(folders) == len(files) and all(
        survey.listing[folder].images or survey.listing[folder / "images"].images for folder in folders
    )


class Format(NamedTuple):
    title: str
    """What messages call it."""
    suffixes: tuple[str, ...]
    recognise: Callable[[Path, bytes], object]
    """Whether a file with this start is of the format. It may raise `BadLabel` to say why not."""
    read: Callable[[list[File], DatasetBuilder], Dataset]
    """Reads one set of files, and accounts for each of them."""
    group: Callable[[list[File], Survey], list[list[File]]] = one_per_split
    """Sorts the claimed files into sets, each of which could stand for the dataset."""
    per_image: bool = False
    """Whether its files are named after their images."""
