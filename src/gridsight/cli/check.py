"""`gridsight check`."""

import json
import os
import shlex
import subprocess
import sys
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gridsight.cli import options
from gridsight.core.text import printable

if TYPE_CHECKING:
    from rich.table import Table

    from gridsight.data.check_report import CheckReport, SplitReport

_SHOWN = {"error": 20, "warning": 3}
"""Of each kind of problem."""


@options.command(
    "check my-data",
    "check labels.csv --images photos",
    "check nuts.zip bolts --classes nut,bolt",
    takes="DATA",
)
@click.argument("data", nargs=-1, required=True)
@options.images
@options.classes
@options.as_json
def check(data: tuple[str, ...], images: Path | None, classes: list[str] | None, as_json: bool) -> None:
    """Describe a dataset, and list its problems by file and line."""
    from gridsight.api import check as api

    report = api.check(data, images, classes=classes)
    if as_json:
        print(json.dumps(report.to_json()))
    else:
        # The problems come first, so that the summary and the next step are what stays on the screen.
        _show_problems(report)
        _show_summary(report)
        arguments = [
            *data,
            *(["--images", str(images)] if images else []),
            *(["--classes", ",".join(classes)] if classes else []),
        ]
        print(printable(f"Next: {_next_step(report, arguments)}"))
    if not report.ok:
        sys.exit(1)


def _show_problems(report: "CheckReport") -> None:
    for kind, group in groupby(report.problems, key=lambda problem: problem.kind):
        first, *_ = problems = list(group)
        print(f"{first.level}: {kind.value} ({len(problems):,})")
        for problem in problems[: _SHOWN[first.level]]:
            print(f"  {problem}")
        if (hidden := len(problems) - _SHOWN[first.level]) > 0:
            print(f"  and {hidden:,} more, which --json lists")
    if report.problems:
        print()


def _next_step(report: "CheckReport", arguments: list[str]) -> str:
    from gridsight.data.problems import Kind

    words = (subprocess.list2cmdline if os.name == "nt" else shlex.join)(arguments)
    errors = {problem.kind for problem in report.problems if problem.level == "error"}
    if errors - {Kind.UNREADABLE}:
        return "correct the errors above, starting with the first."
    if errors:
        return "restore the images above or remove their labels. Training would go on without them."
    return (
        f"gridsight train {words}"
        if report.splits.keys() & {"train", "all"}
        else f"gridsight eval MODEL {words}"
    )


def _show_summary(report: "CheckReport") -> None:
    from rich.console import Console

    sources = " + ".join(map(str, (report.source, *report.other_sources)))
    print(printable(f"{sources}: {report.format}, {report.task}, {len(report.classes):,} classes"))
    Console(highlight=False).print(_class_table(report))
    for name, split in report.splits.items():
        if split.box_sides:
            sides = ", ".join(f"{statistic} {side:.0f}" for statistic, side in split.box_sides.items())
            ignored = f"; {split.ignored:,} are crowds or difficult" if split.ignored else ""
            print(f"{name} box sizes in pixels: {sides}{ignored}")
    errors = sum(problem.level == "error" for problem in report.problems)
    print(f"errors: {errors:,}, warnings: {len(report.problems) - errors:,}")


def _class_table(report: "CheckReport") -> "Table":
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE, show_footer=True)
    table.add_column("class", footer="total", overflow="fold")
    columns: list[tuple[SplitReport, str]] = []
    for name, split in report.splits.items():
        for unit in ("images", "boxes") if report.task == "detection" else ("images",):
            table.add_column(f"{name}\n{unit}", footer=f"{getattr(split, unit):,}", justify="right")
            columns.append((split, unit))
    for label in report.classes:
        counts = (f"{getattr(split.per_class[label], unit):,}" for split, unit in columns)
        table.add_row(Text(printable(label)), *counts)
    return table
