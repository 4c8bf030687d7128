"""`gridsight check`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gridsight.cli import options
from gridsight.core.text import printable

if TYPE_CHECKING:
    from rich.table import Table

    from gridsight.data.check_report import CheckReport, SplitReport


@options.command("check my-data", "check labels.csv --images photos", takes="DATA")
@click.argument("data")
@options.images
@options.as_json
def check(data: str, images: Path | None, as_json: bool) -> None:
    """Describe a dataset, and list its problems by file and line."""
    from gridsight.api import check as api

    report = api.check(data, images)
    if as_json:
        print(json.dumps(report.to_json()))
    else:
        _show(report)
    if not report.ok:
        sys.exit(1)


def _show(report: "CheckReport") -> None:
    from rich.console import Console

    # The problems come first, so that the summary is what stays on the screen.
    for problem in report.problems:
        print(f"{problem.level}: {problem}")
    if report.problems:
        print()
    print(printable(f"{report.source}: {report.format}, {report.task}, {len(report.classes):,} classes"))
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
