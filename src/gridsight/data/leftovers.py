"""The files that no reader used: which of them may hold labels, and what to say about those."""

import re
from collections.abc import Iterator

from gridsight.data import names
from gridsight.data.listing import image_stem, is_image
from gridsight.data.paths import File
from gridsight.data.problems import BadLabel, Kind, Problem
from gridsight.data.readers import text
from gridsight.data.recognition import Claims
from gridsight.data.survey import Survey

_EXPORT = "export it as COCO, VOC, YOLO or CSV"
_UNKNOWN = f"may hold labels, but in no format that is read: {_EXPORT}"
_BINARY = {
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".numbers"), "is a spreadsheet: save it as CSV UTF-8"),
    **dict.fromkeys((".tfrecord", ".tfrecords", ".record"), f"is a TFRecord file: {_EXPORT}"),
    **dict.fromkeys((".parquet", ".feather", ".arrow"), "is a binary table: save it as CSV"),
    ".mat": f"is a MATLAB file: {_EXPORT}",
    ".zip": "is an archive inside the dataset: name it as the dataset, or unpack it",
}
_DUMPS = (".pkl", ".pickle", ".npy", ".npz", ".h5", ".hdf5", ".db", ".sqlite", ".zip")
"""These mostly hold other things, so only their names can tell."""
_BOX_NAME = re.compile(r"annot|truth|boxes|bbox|(?<![a-z])gt(?![a-z])", re.IGNORECASE)
_LABEL_NAME = re.compile(rf"label|target|{_BOX_NAME.pattern}", re.IGNORECASE)
_SIGNATURES = {
    "Supervisely": rb'"classTitle"',
    "VoTT": rb'"asset"\s*:.*"regions"',
    "Datumaro": rb'"dm_format_version"|"categories"\s*:\s*\{.*"items"',
    "Labelbox": rb'"data_row"|"Labeled Data"',
    "V7 Darwin": rb'darwin-json|"slot_names"',
    "SageMaker Ground Truth": rb'"source-ref"',
    "VIA 3": rb'"vid_list"|# CSV_HEADER',
    "COCO results": rb'^\s*\[\s*\{[^{}]*"category_id"',
}
_OWN_OUTPUT = re.compile(
    rb'\W*(image,label,score,|\[\{"image_id".*"score"|\{"(image|source)".*"score)|.*best_threshold'
)
_WORD = re.compile(r"[\w.%-]+")
_SAMPLED_LINES = 50


def leftovers(claims: Claims, survey: Survey) -> Iterator[Problem]:
    """A problem for each unused file that may hold labels; for files named after images, one per folder."""
    alike: dict[object, list[tuple[File, str, int]]] = {}
    for file, message, line in _unused(claims, survey):
        key = (file.folder, file.suffix) if survey.is_named_after_image(file) else file
        alike.setdefault(key, []).append((file, message, line))
    for (file, message, line), *others in alike.values():
        more = f" (and {len(others):,} more beside it)" if others else ""
        split = survey.split_of_file(file)
        yield Problem(Kind.PASSED_OVER, file.path, message + more, line, None if split == "all" else split)


def _unused(claims: Claims, survey: Survey) -> Iterator[tuple[File, str, int]]:
    for format, files in claims.files.items():
        for file in files:
            if file in survey.used:
                continue
            if not names.is_class_list(file.name):
                yield file, f"holds {format.title} labels, but other files are read in its place", 0
            elif b" " in (start := text.sample_of(file.path)).replace(b"\t", b" ") and _names_images(
                start, survey
            ):
                yield file, _UNKNOWN, 0
    for file, declined in claims.unclaimed.items():
        if file not in survey.used and (
            why := _why_unread(file, declined.message if declined else "", survey)
        ):
            yield file, why, declined.line if declined else 0


def _why_unread(file: File, reason: str, survey: Survey) -> str:
    """Empty for a file that holds no labels."""
    if is_image(file.name):
        return ""
    if file.suffix in _DUMPS and not (survey.stands_alone or _LABEL_NAME.search(file.name)):
        return ""
    if file.suffix in (*_BINARY, *_DUMPS):
        return _BINARY.get(file.suffix, f"is in a binary format that is not read: {_EXPORT}")
    try:
        start = text.sample_of(file.path)
    except BadLabel as error:
        return error.problem.message
    if not survey.stands_alone:
        is_note = names.is_note(file.name) and not survey.is_named_after_image(file)
        if is_note or not start.strip() or _OWN_OUTPUT.match(start):
            return ""
    for title, signature in _SIGNATURES.items():
        if re.search(signature, start[:4096], re.DOTALL):
            return f"holds {title} labels, which are not read: {_EXPORT}"
    if reason and (
        survey.stands_alone or survey.split_of_file(file) in ("train", "val") or _LABEL_NAME.search(file.name)
    ):
        return reason
    if survey.is_named_after_image(file) or _BOX_NAME.search(file.name) or _names_images(start, survey):
        is_list = all(map(is_image, start.decode(errors="replace").splitlines()[:1]))
        return reason or (
            "lists images without classes: add the class after each path" if is_list else _UNKNOWN
        )
    return ""


def _names_images(start: bytes, survey: Survey) -> bool:
    """Any text may hold the word `1`, so names without a suffix count only if most lines have one."""
    lines = [_WORD.findall(line) for line in start.decode(errors="replace").splitlines()[:_SAMPLED_LINES]]
    known = [[word for word in words if image_stem(word) in survey.image_stems] for words in lines if words]
    if any(is_image(word) for words in known for word in words):
        return True
    # A map from 0, 1 and 2 to the classes names no more than there are folders.
    is_common = 2 * sum(map(bool, known)) >= len(known)
    distinct = {word for words in known for word in words}
    least = len(survey.image_folders) if all(word.isdigit() and len(word) < 4 for word in distinct) else 1
    return is_common and len(distinct) > least
