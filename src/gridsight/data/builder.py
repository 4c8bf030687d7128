"""What a reader fills in: images and labels a row at a time, packed into columns as they come."""

import hashlib
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from pathlib import Path

import msgspec
import numpy as np

from gridsight.core.card import TaskName
from gridsight.core.errors import GridsightError
from gridsight.data import names
from gridsight.data.dataset import Dataset, Split, offsets_of
from gridsight.data.finder import ImageFinder
from gridsight.data.paths import File, PathColumn, PathColumnBuilder
from gridsight.data.problems import BadLabel, Kind, Problem, quoted
from gridsight.data.survey import Survey

_MAX_SIDE = 2**31


class SplitBuilder:
    """Labels may come in any order, since tables and COCO files do not group them by image."""

    def __init__(self) -> None:
        self._paths, self._origins = PathColumnBuilder(), PathColumnBuilder()
        self._sizes, self._owners, self._labels, self._lines = (array("i") for _ in range(4))
        self._boxes, self._ignored = array("f"), bytearray()
        self._groups = array("q")

    def __len__(self) -> int:
        return len(self._sizes) // 2

    def add_image(self, image: File, origin: File, size: Sequence[float] = (0, 0)) -> int:
        """Returns the image's position. `size` is the width and height that the labels state, if they do."""
        self._paths.append(image)
        self._origins.append(origin)
        self._sizes.extend([round(side) if 0 < side < _MAX_SIDE - 1 else 0 for side in size])
        return len(self) - 1

    def set_group(self, image: int, group: str) -> None:
        """The id is a hash of the name, so that it is the same in every split and dataset."""
        self._groups.extend([0] * (image + 1 - len(self._groups)))
        self._groups[image] = int.from_bytes(hashlib.blake2b(group.encode(), digest_size=7).digest()) + 1

    def add_label(
        self, image: int, label: int, line: int = 0, box: Sequence[float] = (), ignored: bool = False
    ) -> None:
        """`box` is x1, y1, x2, y2 as the file has them; nothing for classification."""
        self._owners.append(image)
        self._labels.append(label)
        self._lines.append(line)
        self._boxes.extend(box)
        self._ignored.append(ignored)

    def build(self, relative: bool) -> Split:
        owners = np.frombuffer(self._owners, np.int32)
        order = np.argsort(owners, kind="stable")
        boxes = np.frombuffer(self._boxes, np.float32).reshape(-1, 4)
        groups = np.zeros(len(self), np.int64)
        groups[: len(self._groups)] = self._groups
        return Split(
            paths=self._paths.build(),
            sizes=np.array(self._sizes, np.int64).reshape(-1, 2),
            offsets=offsets_of(np.bincount(owners, minlength=len(self))),
            labels=np.frombuffer(self._labels, np.int32)[order].astype(np.int64),
            boxes=boxes[order] if len(boxes) else boxes,
            ignored=np.frombuffer(self._ignored, np.bool_)[order],
            origins=self._origins.build(),
            lines=np.frombuffer(self._lines, np.int32)[order],
            relative=np.full(len(order), relative),
            groups=groups,
            sources=np.zeros(len(self), np.uint16),
            label_set_ids=np.zeros(len(self), np.int32),
        )


class DatasetBuilder:
    """One reading of a dataset: where to look, and what has been found so far."""

    def __init__(self, survey: Survey) -> None:
        self.survey = survey
        self.finder: ImageFinder = survey.new_finder()
        self._splits = {name: SplitBuilder() for name in names.SPLITS}
        self._labels: dict[str, int] = {}
        self._declared: dict[str, None] = {}
        self._problems: list[Problem] = []

    def __getitem__(self, split: str) -> SplitBuilder:
        return self._splits[split]

    def label(self, name: str) -> int:
        """The number that stands for a class until `build` puts the classes in order."""
        if (known := self._labels.get(name)) is not None:
            return known
        if not (name := names.tidy(name)):
            raise ValueError("the class has no name")
        if name.encode(errors="replace").decode() != name:
            raise ValueError(
                f"the class {quoted(name)} is not valid UTF-8, which a model file needs: rename it"
            )
        return self._labels.setdefault(name, len(self._labels))

    def declare(self, classes: Sequence[str], file: Path) -> list[int]:
        """`label` for a file's own list of classes, whose order the dataset keeps."""
        seen: set[str] = set()
        for name in map(names.tidy, classes):
            if not name:
                raise BadLabel(file, "one of the classes has no name")
            if name in seen:
                self.report(Kind.CLASS_NAME, file, f"{quoted(name)} is listed twice, and read as one class")
            seen.add(name)
            self._declared[name] = None
        try:
            return [self.label(name) for name in classes]
        except ValueError as error:
            raise BadLabel(file, str(error)) from error

    def report(self, kind: Kind, file: Path, message: str, line: int = 0, split: str | None = None) -> None:
        self._problems.append(Problem(kind, file, message, line, split))

    @contextmanager
    def noting_faults(self, file: File, split: str | None, line: int = 0) -> Iterator[None]:
        """Record why a file or a line cannot be read and go on, so that `check` can list every fault."""
        try:
            yield
        except BadLabel as error:
            self._problems.append(error.problem._replace(split=split))
        except (ValueError, msgspec.DecodeError) as error:
            self.report(Kind.MALFORMED, file.path, str(error), line, split)

    def report_unlabelled(self) -> None:
        """Note the images that no label refers to, and whole folders of them as one."""
        if self.survey.stands_alone:
            return
        strays = [(image.folder, image.path, "has no label") for image in self.finder.unclaimed()]
        strays += [
            (folder, folder, "has images, none of them labelled")
            for folder in self.finder.unclaimed_folders()
        ]
        for folder, path, reason in strays:
            if not self.survey.may_belong_to_test(split := self.finder.split_of(folder)):
                self.report(Kind.UNLABELLED, path, f"{reason}, and is left out", split=split)

    def build(self, task: TaskName, format: str, *, relative: bool = False) -> Dataset:
        splits = {name: split.build(relative) for name, split in self._splits.items() if len(split)}
        if splits and not self.finder.claimed_folders():
            raise GridsightError(
                f"{self.survey.source}: none of the images was found, such as "
                f"{next(iter(splits.values())).paths[0]}; say where they are with --images"
            )
        if task == "detection":
            splits = {name: self._one_entry_per_image(name, split) for name, split in splits.items()}
        if "all" in splits and format != "folders":
            self._report_doubtful_splits(splits["all"])
        if "all" in splits:
            splits = self._without_all(splits) if len(splits) > 1 else self._by_folder(splits["all"])

        name_of = list(self._labels)
        used = {name_of[label] for split in splits.values() for label in np.unique(split.labels)}
        classes = (*self._declared, *sorted(used - self._declared.keys()))
        position = {name: at for at, name in enumerate(classes)}
        final = np.array([position.get(name, -1) for name in name_of], np.int64)
        splits = {name: replace(split, labels=final[split.labels]) for name, split in splits.items()}
        # A problem outside every split, such as an unlabelled image in a shared folder, concerns them all.
        problems = tuple(
            problem._replace(split=None) if problem.split == "all" else problem for problem in self._problems
        )
        return Dataset(self.survey.source, task, format, classes, splits, problems)

    def _one_entry_per_image(self, name: str, split: Split) -> Split:
        """An image may have a label file for each class. Files that share a class are rival versions."""
        if (split.origins.spans == split.origins.spans[0]).all():
            return split
        firsts, targets = split.paths.firsts(), np.arange(len(split))
        classes: dict[int, set[int]] = {}
        for index in np.flatnonzero(firsts != targets).tolist():
            one, other = split.origins[first := int(firsts[index])], split.origins[index]
            if one == other:
                continue
            seen, labels = classes.setdefault(first, set(split[first].labels)), set(split[index].labels)
            if one.parent == other.parent or seen & labels:
                message = f"labels {split.paths[index]}, as {one} does: keep one of them, or name its folder"
                self.report(Kind.MALFORMED, other, message, split=name)
            else:
                seen |= labels
                targets[index] = first
        return split.merged(targets) if classes else split

    def _report_doubtful_splits(self, split: Split) -> None:
        """`final_test_photos` is no split by its name, but its images may be meant as one."""
        steps = {step for folder in split.paths.folders for step in self.finder.steps_to(folder)}
        for folder in sorted(steps):
            word, is_class = names.split_mentioned(folder.name), names.tidy(folder.name) in self._labels
            if word in ("val", "test") and not is_class and self.finder.split_of(folder) == "all":
                self.report(Kind.DOUBTFUL, folder, f"is not taken for a split: if it is one, call it {word}")

    def _without_all(self, splits: dict[str, Split]) -> dict[str, Split]:
        """Images in no other split are for training, unless other images are."""
        rest = splits.pop("all")
        placed = reduce(PathColumn.joined, (split.paths for split in splits.values()))
        rest = rest.subset(np.flatnonzero(placed.joined(rest.paths).firsts()[len(placed) :] >= len(placed)))
        if "train" not in splits and len(rest):
            return {"train": rest, **splits}
        for image, origin in zip(rest.paths, rest.origins, strict=True):
            self.report(Kind.LEFT_OUT, origin, f"{image.name} is in none of the splits, and is left out")
        return splits

    def _by_folder(self, everything: Split) -> dict[str, Split]:
        """Labels that name no splits take them from the images, if those lie in folders of splits."""
        split_of = self.finder.split_of
        found = set(map(split_of, self.finder.claimed_folders()))
        if len(found - {"all"}) < 2:
            return {"all": everything}
        # A stray image is for training. A missing one too needs some split to be reported from.
        homes = np.array([split_of(folder).replace("all", "train") for folder in everything.paths.folders])
        members = {name: (homes == name)[everything.paths.folder_positions()] for name in names.SPLITS}
        return {
            name: everything.subset(np.flatnonzero(chosen))
            for name, chosen in members.items()
            if chosen.any() and self.survey.wants(name)
        }
