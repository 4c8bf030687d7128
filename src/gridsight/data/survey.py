"""A first look at what the user named: which files might be labels, and which split each is for."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from gridsight.core.errors import GridsightError
from gridsight.core.files import expanded
from gridsight.data import names
from gridsight.data.archives import is_archive, unpacked
from gridsight.data.finder import ImageFinder
from gridsight.data.listing import Listing
from gridsight.data.paths import File
from gridsight.data.problems import BadLabel, Kind, Problem


class Survey:
    def __init__(
        self, source: str | os.PathLike[str], images: str | os.PathLike[str] | None, *, with_test: bool
    ) -> None:
        self.source = _existing(source)
        self.images = None if images is None else _existing(images)
        if self.images and not self.images.is_dir():
            raise GridsightError(f"{images}: --images must be a folder")
        self.stands_alone = not self.source.is_dir()
        """The user named one label file, so its siblings are not read."""
        self.root = self.source.parent if self.stands_alone else self.source
        self.listing = Listing()
        self.passed_over: list[Problem] = []
        """Files with the suffix of a label file that turned out to be none, each with the reason."""
        self.skipped_test = False
        self._with_test = with_test
        self._finder = self.new_finder()

    def new_finder(self) -> ImageFinder:
        return ImageFinder(self.listing, self.source, self.images, with_test=self._with_test)

    def wants(self, split: str) -> bool:
        """Readers ask before they open anything that belongs to a split."""
        wanted = self._with_test or split != "test"
        self.skipped_test |= not wanted
        return wanted

    def may_belong_to_test(self, split: str) -> bool:
        """Whether a stray file in this split's folder may be part of a test split that was not read."""
        return self.skipped_test and split in ("test", "all")

    def split_of(self, folder: Path) -> str:
        return self._finder.split_of(folder)

    def split_of_file(self, file: Path) -> str:
        """The split of a file that labels many images, which its own name may tell."""
        if self.stands_alone:
            return "all"
        return names.split_mentioned(file.stem) or self.split_of(file.parent)

    def files(self, *suffixes: str) -> list[File]:
        """The named file if it has one of the suffixes, or all such files below the named folder."""
        if self.stands_alone:
            return [File.at(self.source)] if self.source.name.lower().endswith(suffixes) else []
        return self.files_below(self.root, *suffixes)

    def files_below(self, root: Path, *suffixes: str) -> list[File]:
        return [
            File(folder, name)
            for folder, contents in self.listing.walk(root, self._finder.is_off_limits)
            for name in contents.others
            if name.lower().endswith(suffixes) and self.wants(self.split_of(folder))
        ]

    def recognised(self, files: Iterable[Path], recognise: Callable[[Path], object]) -> list[Path]:
        """The files for which `recognise` raises no `BadLabel`."""
        accepted = []
        for file in files:
            try:
                recognise(file)
                accepted.append(file)
            except BadLabel as error:
                self.passed_over.append(
                    error.problem._replace(kind=Kind.PASSED_OVER, split=self.split_of_file(file))
                )
        return accepted

    def label_sets(self, files: Iterable[File], recognise: Callable[[Path], object]) -> list[list[Path]]:
        """Files that each label many images, as alternatives: one for each split, or one for all."""
        wanted = [file.path for file in files if self.wants(self.split_of_file(file.path))]
        by_split: dict[str, list[Path]] = {}
        for file in self.recognised(wanted, recognise):
            by_split.setdefault(self.split_of_file(file), []).append(file)
        if by_split.keys() <= {"all"}:
            return [[file] for file in by_split.get("all", [])]
        # An unreadable `val.csv` beside a good `train.csv` is a fault, while `test.csv` often has no labels.
        for file in wanted:
            if (split := self.split_of_file(file)) in ("train", "val") and split not in by_split:
                recognise(file)
        for split, (first, *others) in by_split.items():
            if others:
                raise GridsightError(f"{first} and {others[0]} both label '{split}': name the one to use")
        return [[by_split[split][0] for split in names.SPLITS if split in by_split]]


def _existing(given: str | os.PathLike[str]) -> Path:
    path = Path(os.path.normpath(expanded(given).absolute()))
    try:
        path.stat()
    except OSError as error:
        raise GridsightError(f"{given}: {error.strerror}") from error
    return unpacked(path) if is_archive(path) else path
