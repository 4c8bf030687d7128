"""YOLO and Darknet: a text file per image, and a config that names the classes and the splits."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from gridsight.data import names
from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset
from gridsight.data.limits import MAX_DATASET_FILE_BYTES
from gridsight.data.listing import image_stem, is_drawing, is_image
from gridsight.data.paths import File
from gridsight.data.problems import BadLabel, Kind
from gridsight.data.readers import text
from gridsight.data.readers.base import Format
from gridsight.data.readers.yolo_config import (
    CONFIG_SUFFIXES,
    TRAIN_AND_VAL,
    Config,
    list_called,
    places,
    read_config,
    resolve,
)
from gridsight.data.readers.yolo_rows import ROW, Rows
from gridsight.data.survey import Survey

_IMAGE_NAME = re.compile(rb"\.(jpe?g|png|bmp|tiff?|webp)\b", re.IGNORECASE)
_KEYS = re.compile(rb"""\b(names|nc|classes|train)["']?\s*[:=]""", re.IGNORECASE)


def _recognise(path: Path, start: bytes) -> bool:
    if path.suffix.lower() not in CONFIG_SUFFIXES:
        return bool(ROW.match(start)) or (names.is_class_list(path.name) and not _IMAGE_NAME.search(start))
    keys = {key.lower() for key in _KEYS.findall(start)}
    return b"names" in keys or {b"nc", b"train"} <= keys


def _group(files: list[File], survey: Survey) -> list[list[File]]:
    """Each config is an alternative, and comes first in its set."""
    configs = [file for file in files if file.suffix in CONFIG_SUFFIXES]
    class_lists = [file for file in files if names.is_class_list(file.name)]
    rows = [file for file in files if _may_be_labels(file.name)]
    if not rows and not survey.stands_alone:
        return [[config] for config in configs]  # Its labels may lie outside the folder.
    return [[config, *rows] for config in configs] or [class_lists + rows]


def _read(files: list[File], builder: DatasetBuilder) -> Dataset:
    survey = builder.survey
    named = (
        files[:1]
        if files[0].suffix in CONFIG_SUFFIXES
        else [file for file in files if names.is_class_list(file.name)]
    )
    if not (configs := [read_config(file.path) for file in named]):
        raise BadLabel(files[0].path, "YOLO labels need class names: add a data.yaml or a classes.txt")
    config = configs[0]
    if not config.splits:  # Darknet's lists of images may lie beside the names without a `.data` file
        beside = (File(config.path.parent, name) for name in survey.listing[config.path.parent].others)
        lists = (file for file in beside if file.suffix == ".txt" and not survey.is_named_after_image(file))
        config = replace(
            config, splits={split: [file.name] for file in lists if (split := list_called(file.stem))}
        )
    rows = Rows(builder, config)
    if config.splits:
        _ImagesFirst(config, builder, rows).read(files[len(named) :])
    else:
        _read_labels_first(configs, builder, rows)
    rows.finish()
    builder.report_unlabelled()
    return builder.build("detection", "yolo", relative=True)


def _looks_like_labels(file: File) -> bool:
    return bool(ROW.match(text.sample_of(file.path)))


def _may_be_labels(name: str) -> bool:
    return name.lower().endswith(".txt") and not names.is_class_list(name)


def _read_labels_first(configs: list[Config], builder: DatasetBuilder, rows: Rows) -> None:
    """Every label file counts, its folder names its split, and the nearest list names its classes."""
    survey = builder.survey
    labels = {config.path.parent: builder.declare(config.classes, config.path) for config in configs}
    for folder, contents in survey.listing.walk(survey.root, survey.is_off_limits):
        files = [File(folder, name) for name in contents.others if _may_be_labels(name)]
        if not files or not survey.wants(split := survey.split_of(folder)):
            continue
        nearest = _nearest(folder, labels)
        for file in files:
            with builder.noting_faults(file, split):
                if builder.finder.find(file.stem, folder, split) or _looks_like_labels(file):
                    rows.add(
                        split, builder.finder.find_or_expect(file.stem, folder, split), file, labels[nearest]
                    )
    for image in list(builder.finder.unclaimed()):
        _add_background(builder, survey.split_of(image.folder), builder.finder.claim(image))


def _nearest(folder: Path, others: Iterable[Path]) -> Path:
    """The one that shares most of the path, and of those the highest, so a parent comes before a sibling."""
    return max(others, key=lambda other: (len(names.common_folder(other, folder).parts), -len(other.parts)))


def _add_background(builder: DatasetBuilder, split: str, image: File) -> None:
    if is_drawing(image.path):
        builder.report(Kind.PASSED_OVER, image.path, "was drawn by gridsight, and is left out", split=split)
        return
    builder[split].add_image(image, image)
    builder.report(Kind.UNLABELLED, image.path, "has no label file, so it counts as background", split=split)


class _ImagesFirst:
    """Goes from each split's images to their label files."""

    def __init__(self, config: Config, builder: DatasetBuilder, rows: Rows) -> None:
        self._config, self._builder, self._survey, self._rows = config, builder, builder.survey, rows
        self._labels = builder.declare(config.classes, config.path)
        self._homes: dict[tuple[Path, str], list[Path]] = {}
        self._by_stem: dict[Path, dict[str, str]] = {}
        self._used: set[File] = set()
        self._whole: dict[Path, tuple[str, Path]] = {}
        """For a folder of labels whose images are all in one split: that split, and the images' folder."""

    def read(self, claimed: list[File]) -> None:
        splits = dict(self._config.splits)
        is_mixed = "train" not in splits
        if both := splits.pop(TRAIN_AND_VAL, None):
            self._survey.used.update(
                File.at(place) for entry in both for place in places(entry, self._config.bases)
            )
            splits.setdefault("train", both)  # Last, so that `val` has taken its own by then.
        held_out: set[File] = set()
        for split, entries in splits.items():
            if not self._survey.wants(split):
                continue
            labelled = []
            for image, folder in (found for entry in entries for found in self._images(split, entry)):
                if is_mixed and split == "val":
                    held_out.add(image)
                if split != "train" or image not in held_out:
                    labelled.append(self._add(split, image, folder))
            if labelled and not any(labelled):
                kind = Kind.UNLABELLED if split == "test" else Kind.MALFORMED
                message = f"no image of '{split}' has a label file, beside it or under labels/"
                self._builder.report(kind, self._config.path, message, split=split)
        self._account_for_unused({file.folder for file in claimed} - self._report_unlisted(splits.keys()))

    def _images(self, split: str, entry: str) -> Iterator[tuple[File, str]]:
        """Each image of a folder or a list, with the folder that the config gives for it."""
        if is_image(entry):
            with self._builder.noting_faults(File.at(self._config.path), split):
                yield self._listed(entry, self._config.bases[0], split)
            return
        try:
            found = self._resolve(entry)
        except BadLabel as error:
            if split != "test":
                raise
            # Roboflow names a test split whether or not the export has one.
            self._builder.report(Kind.PASSED_OVER, error.problem.file, error.problem.message, split=split)
            return
        if found.is_dir():
            for folder, contents in self._survey.listing.walk(found):
                written = f"{entry}/{folder.relative_to(found).as_posix()}"
                if contents.images:
                    self._whole |= dict.fromkeys(self._homes_of(folder, written), (split, folder))
                yield from (
                    (self._builder.finder.claim(File(folder, name)), written) for name in contents.images
                )
            return
        self._survey.used.add(listed := File.at(found))
        for line, written in text.entries(found, MAX_DATASET_FILE_BYTES):
            with self._builder.noting_faults(listed, split, line):
                yield self._listed(written, listed.folder, split)

    def _listed(self, written: str, near: Path, split: str) -> tuple[File, str]:
        image = self._builder.finder.find_or_expect(written, near, split)
        return image, "/".join(names.path_parts(written)[:-1])

    def _resolve(self, entry: str) -> Path:
        if (images := self._survey.images) and not entry.lower().endswith(".txt"):
            bare = "/".join(part for part in names.path_parts(entry) if part.lower() != "images")
            options = [*places(entry, [images]), *places(bare, [images])]
            return next(filter(os.path.isdir, options), None) or resolve(self._config.path, entry, [images])
        return resolve(self._config.path, entry, self._config.bases)

    def _add(self, split: str, image: File, written_folder: str) -> bool:
        for home in self._homes_of(image.folder, written_folder):
            files = self._by_stem[home]
            if name := files.get(names.folded(image_stem(image.name))) or files.get(names.folded(image.name)):
                self._used.add(file := File(home, name))
                self._rows.add(split, image, file, self._labels)
                return True
        _add_background(self._builder, split, image)
        return False

    def _homes_of(self, folder: Path, written: str) -> list[Path]:
        """The folders that may hold the labels of a folder of images, which may itself have been moved."""
        if (folder, written) not in self._homes:
            homes: list[Path] = []
            for place in (folder, *places(written, self._config.bases)):
                options = (*names.renamed(place, names.IMAGE_FOLDERS, ["labels"]), place, place / "labels")
                homes = [home for home in filter(os.path.isdir, options) if self._label_files(home)]
                if homes:
                    break
            self._homes[folder, written] = homes
        return self._homes[folder, written]

    def _label_files(self, folder: Path) -> dict[str, str]:
        if folder not in self._by_stem:
            files = filter(_may_be_labels, self._survey.listing[folder].others)
            self._by_stem[folder] = {names.folded(name.rpartition(".")[0]): name for name in files}
        return self._by_stem[folder]

    def _report_unlisted(self, listed: Iterable[str]) -> set[Path]:
        """The folders of labels for splits that the config does not name."""
        base, listing, unlisted = self._config.path.parent, self._survey.listing, set()
        for top in (base, base / "labels"):
            for name, split in names.splits_among(listing[top].folders).items():
                homes = {top / name, top / name / "labels"} - self._by_stem.keys()
                if (
                    split not in listed
                    and (found := {home for home in homes if any(map(_may_be_labels, listing[home].others))})
                    and self._survey.wants(split)
                ):
                    where = f"images/{name}" if top != base else name
                    message = (
                        f"has labels, but {self._config.path.name} does not list it: add `{split}: "
                        f"{where}` to use them"
                    )
                    self._builder.report(Kind.PASSED_OVER, top / name, message, split=split)
                    self._builder.finder.pass_over(base / where)
                    unlisted |= found
        return unlisted

    def _account_for_unused(self, homes: set[Path]) -> None:
        """A label file without an image joins its split, where the image will be found missing."""
        for home in sorted(homes | self._by_stem.keys()):
            files = (File(home, name) for name in self._survey.listing[home].others if _may_be_labels(name))
            unused = [file for file in files if file not in self._used]
            split, folder = self._whole.get(home) or (self._survey.split_of(home), None)
            if not folder and self._survey.may_belong_to_test(split):
                continue
            for file in filter(_looks_like_labels, unused):
                if folder:
                    self._rows.add(split, File(folder, file.stem), file, self._labels)
                else:
                    message = f"is for no image that {self._config.path.name} lists"
                    self._builder.report(Kind.LEFT_OUT, file.path, message, split=split)


FORMAT = Format(
    "YOLO", (".txt", ".names", ".labels", *CONFIG_SUFFIXES), _recognise, _read, _group, per_image=True
)
