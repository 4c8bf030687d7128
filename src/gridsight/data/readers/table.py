"""CSV and TSV, with a row per image, which may have several labels, or a row per box."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gridsight.core.text import from_spreadsheet_text
from gridsight.data import names
from gridsight.data.builder import DatasetBuilder
from gridsight.data.dataset import Dataset
from gridsight.data.listing import is_image
from gridsight.data.paths import File
from gridsight.data.problems import BadLabel, Kind, Problem, quoted
from gridsight.data.readers import cells, text
from gridsight.data.readers.base import Format, one_per_split
from gridsight.data.readers.columns import Columns, is_output, read_columns
from gridsight.data.readers.table_boxes import BoxRows, with_described_classes
from gridsight.data.readers.tags import BLANK, refuse_a_row_per_label, split_lists
from gridsight.data.survey import Survey

_CLASS_TABLE = re.compile(r"(class|label|category).?(map|names|list|ids)|classes|categories", re.IGNORECASE)


def _group(files: list[File], survey: Survey) -> list[list[File]]:
    if not survey.stands_alone:
        survey.used.update(file for file in files if _only_looks_like_labels(file, survey))
        files = [file for file in files if file not in survey.used]
    return one_per_split(files, survey) if files else []


def _only_looks_like_labels(file: File, survey: Survey) -> bool:
    """As predictions, a sample submission and a table of the classes' ids do. They count only if named."""
    columns = read_columns(file.path)
    if "submission" in file.name.lower() or is_output(columns.header):
        return True
    images = cells.first_columns(file.path, columns.header)[columns.at["image"]]
    return bool(_CLASS_TABLE.fullmatch(file.stem)) and not any(
        is_image(name) or (name in survey.image_stems and not name.isdigit()) for name in images
    )


def _read(files: list[File], builder: DatasetBuilder) -> Dataset:
    first, any_zero = read_columns(files[0].path), False
    for file in files:
        columns = read_columns(file.path)
        if columns.header.titles == first.header.titles and first.flags:
            columns = replace(
                first, header=columns.header
            )  # A few rows may not show which columns are notes.
        elif (bool(columns.box), bool(columns.flags), columns.relative) != (
            bool(first.box),
            bool(first.flags),
            first.relative,
        ):
            raise BadLabel(file.path, f"has other kinds of columns than {files[0].name}: give both the same")
        if columns.unread and (file is files[0] or columns.header.titles != first.header.titles):
            listed = ", ".join(quoted(columns.header.titles[at]) for at in columns.unread)
            builder.report(
                Kind.PASSED_OVER, file.path, f"the columns {listed} are taken for notes, and not read"
            )
        any_zero |= _read_rows(file, columns, builder)
    if first.flags and not builder.survey.stands_alone:
        _refuse_among_class_folders(files[0], builder)
    builder.report_unlabelled()
    dataset = builder.build("detection" if first.box else "classification", "csv", relative=first.relative)
    if first.box:
        return with_described_classes(dataset, builder)
    if first.flags:
        return _settle_minus_ones(dataset, uncertain=any_zero)
    return split_lists(refuse_a_row_per_label(dataset), plural=first.is_plural)


def _read_rows(file: File, columns: Columns, builder: DatasetBuilder) -> bool:
    """Returns whether some class's column has a 0."""
    default, header, any_zero = builder.survey.split_of_file(file), columns.header, False
    boxes = BoxRows(file, columns, builder)
    flagged = dict(
        zip(
            columns.flags,
            builder.declare([header.titles[at] for at in columns.flags], file.path),
            strict=True,
        )
    )
    for line, values in cells.rows(file.path, header, columns.at.values()):
        row = {
            role: from_spreadsheet_text(values[at]) if at < len(values) else ""
            for role, at in columns.at.items()
        }
        try:
            if not builder.survey.wants(split := _split_of(row, default)):
                continue
            cells.require_width(values, header)
            if not row["image"]:
                raise ValueError("the row names no image")
            image = builder.finder.find_or_expect(row["image"], file.folder, split)
            if columns.box:
                owner = boxes.add(row, image, split, line)
            else:
                labels = (
                    list(_flagged(values, header, flagged))
                    if flagged
                    else [(builder.label(row["label"] or BLANK), False)]
                )
                any_zero = any_zero or any(values[at] in ("0", "0.0") for at in flagged)
                owner = builder[split].add_image(image, file)
                for label, is_minus_one in labels:
                    builder[split].add_label(owner, label, line, ignored=is_minus_one)
            if row.get("group"):
                builder[split].set_group(owner, row["group"])
        except ValueError as error:
            builder.report(Kind.MALFORMED, file.path, str(error), line, default)
    boxes.finish()
    return any_zero


def _split_of(row: dict[str, str], default: str) -> str:
    if "split" not in row:
        return default
    if (split := names.split_mentioned(row["split"]) or default) == "all":
        raise ValueError(f"the split is {quoted(row['split'])}, not train, val or test")
    return split


def _flagged(values: list[str], header: cells.Header, labels: dict[int, int]) -> Iterator[tuple[int, bool]]:
    """The label of each column that has a 1 or a -1, and whether it is the latter."""
    if len(values) <= max(labels):
        raise ValueError(f"the header has {len(header.titles)} cells, and this row only {len(values)}")
    for at, label in labels.items():
        if values[at] in ("-1", "-1.0", "-1,0"):
            yield label, True
        elif text.flag(values[at], quoted(header.titles[at])):
            yield label, False


def _settle_minus_ones(dataset: Dataset, *, uncertain: bool) -> Dataset:
    """Beside 0 and 1, as in CheXpert, -1 means that nobody could tell. Beside 1 alone, it means no."""
    splits, problems = {}, []
    for name, split in dataset.splits.items():
        if uncertain and (count := int(split.ignored.sum())):
            labelled = np.ones((len(split), len(dataset.classes)), bool)
            labelled[split.owners()[split.ignored], split.labels[split.ignored]] = False
            message = f"-1 is read as uncertain, and is neither learned nor scored ({count:,} in '{name}')"
            problems.append(
                Problem(Kind.LEFT_OUT, split.origins[0], message, int(split.lines[split.ignored][0]), name)
            )
            split = split.checked_for(labelled)
        splits[name] = split.keeping(~split.ignored)
    return replace(dataset, splits=splits, problems=(*dataset.problems, *problems))


def _refuse_among_class_folders(table: File, builder: DatasetBuilder) -> None:
    """Columns of 0 and 1 may as well be notes on the images, such as whether they are blurred."""
    folders = set(filter(names.could_be_class, (folder.name for folder in builder.finder.claimed_folders())))
    folders -= names.splits_among(folders).keys()
    are_numbered = len({re.sub(r"\d", "", name) for name in folders}) == 1
    if len(folders) > 1 and not (are_numbered and builder.survey.split_of_file(table) != "all"):
        raise BadLabel(
            table.path,
            "its columns or the images' folders may be the classes: name this file, or move it away",
        )


FORMAT = Format("CSV", (".csv", ".tsv"), lambda path, _: read_columns(path), _read, _group)
