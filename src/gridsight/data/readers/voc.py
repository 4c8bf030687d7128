"""Pascal VOC: an XML file per image, split by `ImageSets/Main` or by folders."""

import re
from collections.abc import Iterator
from pathlib import Path

from gridsight.data import names
from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset
from gridsight.data.limits import MAX_DATASET_FILE_BYTES, MAX_SMALL_FILE_BYTES
from gridsight.data.listing import image_stem
from gridsight.data.paths import File
from gridsight.data.problems import BadLabel, Kind
from gridsight.data.readers import text
from gridsight.data.readers.markup import Element, top_elements
from gridsight.data.survey import Survey

_ROOT_TAG = re.compile(rb"<annotation[\s>/]", re.IGNORECASE)
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def find(survey: Survey) -> list[list[Path]]:
    """One set: the folders that hold VOC files, or the one file that was named."""
    folders: dict[Path, None] = {}
    for file in survey.files(".xml"):
        # With lists of splits, any file may be one of `test`, so none is opened to make sure.
        if file.folder not in folders and (_lists_for(survey, file.folder) or _is_voc(file.path)):
            folders[file.folder] = None
    if not folders:
        return []
    return [[survey.source] if survey.stands_alone else list(folders)]


def read(folders: list[Path], builder: DatasetBuilder) -> Dataset:
    labelled_by: dict[tuple[str, File], File] = {}
    for split, file in _files_by_split(set(folders), builder):
        with builder.noting_faults(file, split):
            document = Element("annotation", {}, 1)
            document.children = list(top_elements(file.path, document.tag, MAX_SMALL_FILE_BYTES))
            image = _image_of(file, document, split, builder)
            if (other := labelled_by.setdefault((split, image), file)) != file:
                raise ValueError(f"labels {image.path}, as {other.path} does: keep one of them")
            _add(document, file, image, split, builder)
    builder.report_unlabelled()
    return builder.build("detection", "voc")


def _is_voc(path: Path) -> bool:
    return bool(_ROOT_TAG.search(text.start_of(path)))


def _add(document: Element, file: File, image: File, split: str, builder: DatasetBuilder) -> None:
    sizes = [text.stated_size(size.text_of("width"), size.text_of("height")) for size in document.all("size")]
    owner = builder[split].add_image(image, file, *sizes[:1])
    for thing in document.all("object") + document.all("objects", "object"):
        with builder.noting_faults(file, split, thing.line):
            if len(boxes := thing.all("bndbox")) != 1:
                raise ValueError(f"the object has {len(boxes)} <bndbox> elements, not one")
            box = [text.number(boxes[0].text_of(corner), f"<{corner}>") for corner in _CORNERS]
            difficult = text.flag(thing.text_of("difficult"), "<difficult>")
            builder[split].add_label(owner, builder.label(thing.text_of("name")), thing.line, box, difficult)


def _image_of(file: File, document: Element, split: str, builder: DatasetBuilder) -> File:
    """The file's own name comes first, because `<filename>` goes stale when files are renamed."""
    stem = file.name.rpartition(".")[0]
    stated = (names.path_parts(document.text_of("filename")) or [stem])[-1]
    first = stated if image_stem(stated) == stem else stem  # its suffix tells `a.jpg` from `a.png`
    found = builder.finder.find(first, file.folder, split)
    return found or builder.finder.find_or_expect(stated, file.folder, split)


def _lists_for(survey: Survey, folder: Path) -> tuple[Path, ...]:
    """The lists of splits beside the `Annotations` folder that is, or holds, `folder`."""
    if survey.stands_alone or not (top := _annotations_folder(folder)):
        return ()
    for sets in survey.listing[top.parent].folders:
        if sets.lower() == "imagesets":
            mains = [name for name in survey.listing[top.parent / sets].folders if name.lower() == "main"]
            home = top.parent.joinpath(sets, *mains[:1])
            lists = (home / name for name in survey.listing[home].others if name.lower().endswith(".txt"))
            return tuple(path for path in lists if names.split_called(path.stem))
    return ()


def _annotations_folder(folder: Path) -> Path | None:
    return next(
        (top for top in (folder, *folder.parents) if names.named_like(top.name, names.LABEL_FOLDERS)), None
    )


def _files_by_split(folders: set[Path], builder: DatasetBuilder) -> Iterator[tuple[str, File]]:
    survey = builder.survey
    lists_of = {folder: _lists_for(survey, folder) for folder in folders}
    by_lists: dict[tuple[Path, ...], list[File]] = {}
    for file in survey.files(".xml"):
        if lists := lists_of.get(file.folder):
            by_lists.setdefault(lists, []).append(file)
        elif survey.stands_alone or (file.folder in folders and _may_be_voc(file, builder)):
            yield survey.split_of(file.folder), file
    for lists, files in by_lists.items():
        yield from _listed(lists, files, builder)


def _may_be_voc(file: File, builder: DatasetBuilder) -> bool:
    """A damaged file beside an image of its name must be reported, but another program's XML need not."""
    split = builder.survey.split_of(file.folder)
    if _is_voc(file.path) or builder.finder.find(file.name.rpartition(".")[0], file.folder, split):
        return True
    builder.report(Kind.PASSED_OVER, file.path, "is not a VOC file", split=split)
    return False


def _listed(
    lists: tuple[Path, ...], files: list[File], builder: DatasetBuilder
) -> Iterator[tuple[str, File]]:
    by_stem: dict[str, list[File]] = {}
    for file in files:
        by_stem.setdefault(_stem(file.name), []).append(file)
    members: dict[str, dict[File, None]] = {split: {} for split in names.SPLITS}
    # `trainval` comes last, and gives to `train` only what the other lists have not placed.
    for path in sorted(lists, key=lambda path: "trainval" in path.stem.lower()):
        split = names.split_called(path.stem) or "all"
        if not builder.survey.wants(split):
            continue
        for line, entry in text.entries(path, MAX_DATASET_FILE_BYTES):
            with builder.noting_faults(File.at(path), split, line):
                file = _file_for(entry, by_stem, path, line)
                if "trainval" not in path.stem.lower() or file not in members["val"]:
                    members[split][file] = None
    for file in files:
        if not builder.survey.skipped_test and not any(file in listed for listed in members.values()):
            builder.report(Kind.LEFT_OUT, file.path, f"is in none of the lists in {lists[0].parent}")
    return ((split, file) for split, listed in members.items() for file in listed)


def _file_for(entry: str, by_stem: dict[str, list[File]], path: Path, line: int) -> File:
    *folders, name = names.path_parts(entry) or [entry]
    files = by_stem.get(_stem(name), [])
    if len(files) > 1:
        files = [file for file in files if file.folder.name in folders[-1:]] or files
    if len(files) != 1:
        raise BadLabel(path, f"{entry!r} has {'several XML files' if files else 'no XML file'}", line)
    return files[0]


def _stem(name: str) -> str:
    return image_stem(names.folded(name).removesuffix(".xml"))
