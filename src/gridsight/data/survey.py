"""A first look at what the user named: which files might be labels, and which split each is for."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from gridsight.core.errors import GridsightError
from gridsight.core.files import expanded
from gridsight.data import names
from gridsight.data.archives import is_archive, unpacked
from gridsight.data.finder import ImageFinder
from gridsight.data.listing import Listing, image_stem
from gridsight.data.paths import File

_LABEL_SUFFIX = re.compile(
    r"\.(xml|json|csv|tsv|txt|ya?ml|data|names|labels|jsonl|ndjson|geojson|manifest|odgt|lst|list|ann|gt|dat|tab"
    r"|xlsx?|ods|numbers|tfrecords?|record|parquet|feather|arrow|mat|pkl|pickle|np[yz]|h5|hdf5|db|sqlite|zip)"
)
_USUAL_SIDECAR = re.compile(
    r"\.(xmp|aae|thm|pp3|dop|raw|dng|cr[23]|nef|arw|orf|raf|rw2|dcm|psd|xcf|svg|pdf|mp4|mov|avi|mkv|wav|mp3"
    r"|[tjp][fg]w|prj|bin|pcd|ply|pt|cache|md5|sha\d+|dvc|bak|url|lnk|html?|md|py|ipynb|caption)|.*identifier"
)
"""From cameras, editors, sensors and downloads."""


class Survey:
    def __init__(
        self, source: str | os.PathLike[str], images: str | os.PathLike[str] | None, *, with_test: bool
    ) -> None:
        self.source = _existing(source)
        self.images = None if images is None else _existing(images)
        if self.images and not self.images.is_dir():
            raise GridsightError(f"{images}: --images must be a folder or a .zip")
        self.stands_alone = not self.source.is_dir()
        """The user named one label file, so its siblings are not read."""
        self.root = self.source.parent if self.stands_alone else self.source
        self.listing = Listing()
        self.used: set[File] = set()
        """The files that a reader has accounted for."""
        self.skipped_test = False
        self._with_test = with_test
        self._test_files: list[File] = []
        self._file_splits: dict[Path, dict[str, str]] = {}
        self._image_sets: dict[Path, tuple[Path, ...]] = {}
        self._finder = self.new_finder()

    def new_finder(self) -> ImageFinder:
        return ImageFinder(self.listing, self.source, self.images, with_test=self._with_test)

    def with_test(self) -> "Survey":
        return Survey(self.source, self.images, with_test=True)

    def wants(self, split: str) -> bool:
        """Readers ask before they open anything that belongs to a split."""
        wanted = self._with_test or split != "test"
        self.skipped_test |= not wanted
        return wanted

    def may_belong_to_test(self, split: str) -> bool:
        """Whether a stray file in this split's folder may be part of a test split that was not read."""
        return self.skipped_test and split in ("test", "all")

    def test_files_like(self, file: File) -> list[File]:
        """The files of this one's kind that were left unopened because they are named after `test`."""
        return [other for other in self._test_files if other.suffix == file.suffix]

    def may_repeat_test(self, claimed: Iterable[list[File]]) -> bool:
        """Whether training would use `all.csv`, some of whose images an unopened `test.csv` may list."""
        for files in claimed:
            if files and self.test_files_like(files[0]) and not self.is_named_after_image(files[0]):
                splits = set(map(self.split_of_file, files))
                if "all" in splits and "train" not in splits:
                    return True
        return False

    def only_test_error(self) -> GridsightError:
        return GridsightError(
            f"{self.source}: labels no images outside the test split, which training never reads: "
            "add a train split, or rename that one"
        )

    def split_of(self, folder: Path) -> str:
        return self._finder.split_of(folder)

    def split_of_file(self, file: File) -> str:
        """The split that a file's name gives it, unless that name is an image's, or else its folder's."""
        if self.stands_alone:
            return "all"
        if file.folder not in self._file_splits:
            stems = (name.rpartition(".")[0] for name in self.listing[file.folder].others)
            self._file_splits[file.folder] = names.splits_among(stems)
        split = self._file_splits[file.folder].get(file.stem)
        return split if split and not self.is_named_after_image(file) else self.split_of(file.folder)

    def files(self) -> Iterator[File]:
        """The named file, or every file below the named folder that may hold labels."""
        if self.stands_alone:
            yield File.at(self.source)
            return
        for folder, contents in self.listing.walk(self.root, self.is_off_limits):
            for name in contents.others:
                if not _LABEL_SUFFIX.fullmatch(
                    (file := File(folder, name)).suffix
                ) and not self._is_odd_sidecar(file):
                    continue
                if self._with_test or "test" not in name.lower() or self.split_of_file(file) != "test":
                    if self.wants(self.split_of(folder)):
                        yield file
                elif not self.wants("test"):
                    self._test_files.append(file)

    def _is_odd_sidecar(self, file: File) -> bool:
        """A file that goes with an image, and is none of the usual kinds, may be some tool's labels."""
        return not _USUAL_SIDECAR.fullmatch(file.suffix) and self.is_named_after_image(file)

    def is_off_limits(self, folder: Path) -> bool:
        return self._finder.is_off_limits(folder)

    @property
    def image_folders(self) -> list[Path]:
        return self._finder.image_folders

    @cached_property
    def image_stems(self) -> set[str]:
        return {image_stem(name) for folder in self.image_folders for name in self.listing[folder].images}

    def is_named_after_image(self, file: File) -> bool:
        """As `a.txt` and `a.jpg.txt` are after `a.jpg`."""
        return (stem := file.stem) in self.image_stems or image_stem(stem) in self.image_stems

    def image_sets(self, folder: Path) -> tuple[Path, ...]:
        """VOC's lists of splits beside the `Annotations` folder that is, or holds, `folder`."""
        if folder not in self._image_sets:
            top = None if self.stands_alone else names.label_folder(folder)
            self._image_sets[folder] = tuple(self._lists_in(top.parent)) if top else ()
        return self._image_sets[folder]

    def _lists_in(self, top: Path) -> Iterator[Path]:
        for sets in (top / name for name in self.listing[top].folders if name.lower() == "imagesets"):
            home = sets.joinpath(*[name for name in self.listing[sets].folders if name.lower() == "main"][:1])
            files = (File(home, name) for name in self.listing[home].others)
            yield from (
                file.path for file in files if file.suffix == ".txt" and names.split_called(file.stem)
            )


def _existing(given: str | os.PathLike[str]) -> Path:
    path = Path(os.path.normpath(expanded(given).absolute()))
    try:
        path.stat()
    except OSError as error:
        raise GridsightError(f"{given}: {error.strerror}") from error
    return unpacked(path) if is_archive(path) else path
