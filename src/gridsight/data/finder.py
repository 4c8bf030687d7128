"""From the name that a label file gives an image to the image on disk."""

import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from gridsight.data import names
from gridsight.data.limits import MAX_NESTING
from gridsight.data.listing import Listing, image_stem, is_drawing
from gridsight.data.paths import File
from gridsight.data.problems import quoted


class ImageFinder:
    """Finds images where their names point, and failing that by a base name that only one image has.

    It remembers what it found, to tell afterwards which images nothing refers to.
    """

    def __init__(self, listing: Listing, source: Path, images: Path | None, *, with_test: bool) -> None:
        self._listing, self._images, self._with_test = listing, images, with_test
        self._root = source if source.is_dir() else source.parent
        # Data without splits may still be named after one, as `instances_val2017.json` is.
        self._named_split = names.split_mentioned(source.stem) or "all"
        self._places: dict[tuple[str, Path], list[Path]] = {}
        self._splits: dict[Path, str] = {}
        self._splits_in: dict[Path, dict[str, str]] = {}
        self._passed_over: set[Path] = set()
        self._claimed: dict[Path, bytearray] = {}

    def find(self, written: str, near: Path, split: str) -> File | None:
        """The image that a label file in the folder `near` calls `written`; ValueError if several fit."""
        parent, slash, name = written.strip().replace("\\", "/").rpartition("/")
        places = self._places_of(parent + slash, near)
        for place in places:
            if matches := self._named(place, name):
                break
        else:
            matches = self._namesakes(name, places, near, split)
        if len(matches) > 1:
            raise ValueError(
                f"{quoted(written)} could be {matches[0].path} or {matches[1].path}: "
                "write more of its path, or use --images"
            )
        return self.claim(matches[0]) if matches else None

    def find_or_expect(self, written: str, near: Path, split: str) -> File:
        """`find`, but a missing image is given the place where it should be, to be reported from there."""
        if found := self.find(written, near, split):
            return found
        if "\0" in written or not (parts := names.path_parts(written)):
            raise ValueError(f"{quoted(written)} is not the name of an image")
        return File((self._images or near).joinpath(*parts[:-1]), parts[-1])

    def find_for(self, file: File, stated: str, split: str) -> File:
        """The image of a label file. The file's own name comes first, since the one inside goes stale."""
        stated = (names.path_parts(stated) or [file.stem])[-1]
        first = (
            stated if image_stem(stated) == file.stem else file.stem
        )  # its suffix tells `a.jpg` from `a.png`
        return self.find(first, file.folder, split) or self.find_or_expect(stated, file.folder, split)

    def claim(self, image: File) -> File:
        siblings = self._listing[image.folder].images
        if (flags := self._claimed.get(image.folder)) is None:
            flags = self._claimed[image.folder] = bytearray(len(siblings))
        flags[bisect_left(siblings, image.name)] = True
        return image

    def claimed_folders(self) -> list[Path]:
        return list(self._claimed)

    def unclaimed(self) -> Iterator[File]:
        """The images that were never asked for, in folders where others were."""
        for folder, flags in self._claimed.items():
            siblings = zip(self._listing[folder].images, flags, strict=True)
            yield from (File(folder, name) for name, claimed in siblings if not claimed)

    def unclaimed_folders(self) -> list[Path]:
        """The dataset's folders of images, none of which was asked for."""
        known = self._claimed.keys() | self._passed_over
        return [folder for folder in self._image_folders_below(self._root) if folder not in known]

    def pass_over(self, top: Path) -> None:
        """For images that a reader has reported as left out."""
        self._passed_over.update(self._image_folders_below(top))

    def split_of(self, folder: Path) -> str:
        """The split that a folder's path gives it: a plain name, before one such as `train_data`."""
        if folder not in self._splits:
            in_order = sorted(self.steps_to(folder), key=lambda step: not names.split_called(step.name))
            found = (
                self.splits_in(step.parent).get(step.name)
                for step in in_order
                if names.split_mentioned(step.name)
            )
            self._splits[folder] = next(filter(None, found), "all")
        return self._splits[folder]

    def splits_in(self, parent: Path) -> dict[str, str]:
        """The folders in `parent` that are splits. `train` beside `bus` and `car` is none."""
        if (splits := self._splits_in.get(parent)) is None:
            folders = self._listing[parent].folders
            splits = names.splits_among(folders)
            if set(splits.values()) == {"train"} and not any(
                self._holds_classes(parent / name) for name in splits
            ):
                others = (
                    parent / name for name in folders if name not in splits and names.could_be_class(name)
                )
                splits = {} if any(map(self._listing.has_images, others)) else splits
            self._splits_in[parent] = splits
        return splits

    def _holds_classes(self, folder: Path) -> bool:
        contents = self._listing[folder]
        return not contents.images and all(map(names.could_be_class, contents.folders))

    def steps_to(self, folder: Path) -> tuple[Path, ...]:
        """The folders on the way to this one, except those around the whole dataset, which say nothing."""
        top = self._images if self._images and folder.is_relative_to(self._images) else self._root
        depth = len(folder.parts) - len(names.common_folder(folder, top).parts)
        return (folder, *folder.parents)[:depth][::-1]

    def is_off_limits(self, folder: Path) -> bool:
        """For a test split that is not wanted, and for a run, whose tables and pictures are no data."""
        is_test = not self._with_test and names.split_called(folder.name) == self.split_of(folder) == "test"
        return is_test or (folder != self._root and self._listing.is_run(folder))

    def _places_of(self, parent: str, near: Path) -> list[Path]:
        """The existing folders that the folder part of a written path may mean, likeliest first."""
        if (found := self._places.get((parent, near))) is None:
            if self._images:
                mirrored = [self._images / near.relative_to(self._root)] if self._root in near.parents else []
                bases = [*mirrored, self._images]
            else:
                mirrored = list(names.renamed(near, names.LABEL_FOLDERS, names.IMAGE_FOLDERS))
                bases = [near, *mirrored, near / "images", *([self._root, near.parent] if parent else [])]
            # Leading folders are often those of the machine on which the labels were made.
            parts = names.path_parts(parent)
            tails = ["/".join(parts[at:]) for at in range(len(parts))[-MAX_NESTING:]] or [""]
            places = [base / tail for tail in tails for base in bases]
            if Path(parent).is_absolute():
                places.insert(len(places) if self._images else 0, Path(parent))
            tidied = dict.fromkeys(Path(os.path.normpath(place)) for place in places)
            found = self._places[parent, near] = list(filter(os.path.isdir, tidied))
        return found

    def _named(self, folder: Path, name: str) -> list[File]:
        """The images in a folder that are called `name`, or `name` and a suffix."""
        images = self._listing[folder].images
        if images[(at := bisect_left(images, name)) : at + 1] == [name]:
            return [File(folder, name)]
        return [File(folder, image) for image in self._listing[folder].with_stem(name)]

    def _namesakes(self, name: str, places: list[Path], near: Path, split: str) -> list[File]:
        """The images anywhere that a name may mean, without those that only happen to share it."""
        matches = self._by_stem.get(names.folded(image_stem(name))) or self._by_stem.get(
            names.folded(name), []
        )
        # Where `cat/` is there but `cat/1.jpg` is not, `dog/1.jpg` is no stand-in for it.
        if any(self._listing[place].images for place in places):
            matches = [file for file in matches if any(map(file.folder.is_relative_to, places))]
        # Nor is `val/1.jpg` for `train/1.jpg`, though `val.csv` may pick from `train/` if there is no `val/`.
        if split != "all" and (split in self._splits_with_images or split == self.split_of(near)):
            matches = [file for file in matches if self.split_of(file.folder) in (split, "all")]
        if len(matches) > 1:
            likeliest = self._named_split if split == "all" else split
            matches = [file for file in matches if self.split_of(file.folder) == likeliest] or matches
            matches = [file for file in matches if file.name == name] or matches
        if len(matches) > 1:
            matches = [file for file in matches if not is_drawing(file.path)] or matches
        return matches

    @cached_property
    def _by_stem(self) -> dict[str, list[File]]:
        index = defaultdict(list)
        for folder in self.image_folders:
            for name in self._listing[folder].images:
                index[names.folded(image_stem(name))].append(File(folder, name))
        return index

    @cached_property
    def _splits_with_images(self) -> set[str]:
        return set(map(self.split_of, self.image_folders))

    @cached_property
    def image_folders(self) -> list[Path]:
        if found := self._image_folders_below(self._images or self._root):
            return found
        # A folder of labels only: the images lie beside it, under one of the usual names.
        return [
            folder
            for name in ([] if self._images else self._listing[self._root.parent].folders)
            if names.named_like(name, names.IMAGE_FOLDERS) or names.split_called(name)
            for folder in self._image_folders_below(self._root.parent / name)
        ]

    def _image_folders_below(self, root: Path) -> list[Path]:
        return [
            folder for folder, contents in self._listing.walk(root, self.is_off_limits) if contents.images
        ]
