"""YOLO and Darknet: a text file per image, and a description that names the classes and the splits."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from gridsight.core.errors import GridsightError
from gridsight.data import names
from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset
from gridsight.data.limits import MAX_DATASET_FILE_BYTES
from gridsight.data.listing import image_stem
from gridsight.data.paths import File
from gridsight.data.problems import BadLabel, Kind
from gridsight.data.readers import text
from gridsight.data.readers.yolo_config import (
    NO_NAMES,
    TRAIN_AND_VAL,
    Config,
    list_called,
    places,
    read_config,
    resolve,
)
from gridsight.data.readers.yolo_rows import add_rows, looks_like_labels
from gridsight.data.survey import Survey

_NAMES_KEY = re.compile(rb"""\bnames["']?\s*[:=]""", re.IGNORECASE)


def find(survey: Survey) -> list[list[Path]]:
    """Each description is an alternative. Without any, the lists of class names make one set."""
    descriptions = (file.path for file in survey.files(".yaml", ".yml", ".data"))
    described = survey.recognised(descriptions, _recognise)
    if described:
        return [[path] for path in described]
    class_lists = [
        file.path for file in survey.files(".txt", ".names", ".labels") if _is_class_list(file.name)
    ]
    if survey.stands_alone:
        return [class_lists] if class_lists else []
    if class_lists and any(looks_like_labels(file.path) for file in survey.files(".txt")):
        return [class_lists]
    return []


def refuse_unnamed(survey: Survey) -> None:
    """Say what is missing if there are label files, but nothing names their classes."""
    if file := next((file for file in survey.files(".txt") if looks_like_labels(file.path)), None):
        raise GridsightError(f"{file.path}: YOLO labels need class names: add a data.yaml or a classes.txt")


def read(files: list[Path], builder: DatasetBuilder) -> Dataset:
    configs = [read_config(path) for path in files]
    config = configs[0]
    if not config.splits:  # Darknet's lists of images may lie beside the names without a `.data` file
        beside = (Path(name) for name in builder.survey.listing[config.path.parent].others)
        lists = {list_called(name.stem): [name.name] for name in beside if name.suffix == ".txt"}
        config = replace(config, splits={split: entry for split, entry in lists.items() if split})
    if config.splits:
        _Described(config, builder).read()
    else:
        _read_undescribed(configs, builder)
    builder.report_unlabelled()
    return builder.build("detection", "yolo", relative=True)


def _recognise(path: Path) -> None:
    if not _NAMES_KEY.search(text.start_of(path)):
        raise BadLabel(path, NO_NAMES)


def _is_class_list(name: str) -> bool:
    return name.lower() in ("classes.txt", "labels.txt", "names.txt") or name.endswith((".names", ".labels"))


def _is_label_file(name: str) -> bool:
    stem, _, suffix = name.lower().rpartition(".")
    is_note = stem.startswith(("readme", "license")) or (stem.isalpha() and names.split_called(stem))
    return suffix == "txt" and not is_note and not _is_class_list(name)


def _read_undescribed(configs: list[Config], builder: DatasetBuilder) -> None:
    """Every label file counts, its folder names its split, and the nearest list names its classes."""
    survey = builder.survey
    labels = {config.path.parent: builder.declare(config.classes, config.path) for config in configs}
    for file in survey.files_below(survey.root, ".txt"):
        if not _is_label_file(file.name):
            continue
        split = survey.split_of(file.folder)
        with builder.noting_faults(file, split):
            nearest = file.folder if file.folder in labels else _nearest(file.folder, labels)
            stem = file.name.rpartition(".")[0]
            if builder.finder.find(stem, file.folder, split) or looks_like_labels(file.path):
                image = builder.finder.find_or_expect(stem, file.folder, split)
                add_rows(builder, split, image, file, labels[nearest], configs[0].has_keypoints)
    for image in list(builder.finder.unclaimed()):
        _add_background(builder, survey.split_of(image.folder), builder.finder.claim(image))


def _nearest(folder: Path, others: Iterable[Path]) -> Path:
    """The one that shares most of the path, and of those the highest, so a parent comes before a sibling."""
    return max(others, key=lambda other: (len(os.path.commonpath((other, folder))), -len(other.parts)))


def _add_background(builder: DatasetBuilder, split: str, image: File) -> None:
    builder[split].add_image(image, image)
    builder.report(Kind.UNLABELLED, image.path, "has no label file, so it counts as background", split=split)


class _Described:
    """Goes from each split's images to their label files."""

    def __init__(self, config: Config, builder: DatasetBuilder) -> None:
        self._config, self._builder, self._survey = config, builder, builder.survey
        self._labels = builder.declare(config.classes, config.path)
        self._homes: dict[tuple[Path, str], list[Path]] = {}
        self._by_stem: dict[Path, dict[str, str]] = {}
        self._used: set[File] = set()
        self._whole: dict[Path, tuple[str, Path]] = {}
        """For a folder of labels whose images are all in one split: that split, and the images' folder."""

    def read(self) -> None:
        splits = dict(self._config.splits)
        is_mixed = "train" not in splits
        if both := splits.pop(TRAIN_AND_VAL, None):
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
        self._account_for_unused()

    def _images(self, split: str, entry: str) -> Iterator[tuple[File, str]]:
        """Each image of a folder or a list, with the folder that the description gives for it."""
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
        listed = File.at(found)
        for line, written in text.entries(found, MAX_DATASET_FILE_BYTES):
            with self._builder.noting_faults(listed, split, line):
                image = self._builder.finder.find_or_expect(written, listed.folder, split)
                yield image, "/".join(names.path_parts(written)[:-1])

    def _resolve(self, entry: str) -> Path:
        if (images := self._survey.images) and not entry.lower().endswith(".txt"):
            bare = "/".join(part for part in names.path_parts(entry) if part.lower() != "images")
            options = [*places(entry, [images]), *places(bare, [images])]
            return next(filter(os.path.isdir, options), None) or resolve(self._config.path, entry, [images])
        return resolve(self._config.path, entry, self._config.bases)

    def _add(self, split: str, image: File, written_folder: str) -> bool:
        stem = names.folded(image_stem(image.name))
        for home in self._homes_of(image.folder, written_folder):
            if name := self._by_stem[home].get(stem):
                self._used.add(file := File(home, name))
                add_rows(self._builder, split, image, file, self._labels, self._config.has_keypoints)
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
            files = filter(_is_label_file, self._survey.listing[folder].others)
            self._by_stem[folder] = {names.folded(name.rpartition(".")[0]): name for name in files}
        return self._by_stem[folder]

    def _account_for_unused(self) -> None:
        """A label file without an image joins its split, where the image will be found missing."""
        for home, files in self._by_stem.items():
            unused = (file for name in files.values() if (file := File(home, name)) not in self._used)
            if home in self._whole:
                split, folder = self._whole[home]
                for file in unused:
                    if looks_like_labels(file.path):
                        image = File(folder, file.name.rpartition(".")[0])
                        add_rows(self._builder, split, image, file, self._labels, self._config.has_keypoints)
            elif not self._survey.may_belong_to_test(split := self._survey.split_of(home)):
                for file in unused:
                    self._builder.report(Kind.LEFT_OUT, file.path, "is for no listed image", split=split)
