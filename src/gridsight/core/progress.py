"""How long work tells its caller where it is, and how that is shown on stderr."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

type Progress = Callable[[float, str], None]
"""Called with the fraction done and a short note on how it is going."""

_SECONDS_BETWEEN_LINES = 15


def no_progress(done: float, note: str) -> None:
    """For callers that show nothing."""


class _TimeLeft:
    """From the pace since the first report, which in a resumed run is not at zero."""

    def __init__(self) -> None:
        self._first: tuple[float, float] | None = None

    def __call__(self, done: float) -> str:
        now = time.monotonic()
        started, already = self._first = self._first or (now, done)
        if done <= already:
            return ""
        return f"{timedelta(seconds=round((now - started) * max(0, 1 - done) / (done - already)))} left  "


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """A live bar on a terminal or in a notebook; in a log, a plain line now and then."""
    from rich import progress as bars
    from rich.console import Console

    console, time_left = Console(stderr=True), _TimeLeft()
    if not (console.is_terminal or console.is_jupyter):
        last_line = time.monotonic()

        def print_line(done: float, note: str) -> None:
            nonlocal last_line
            note = f"{time_left(done)}{note}"
            if time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                console.out(f"{title} {done:.0%}  {note}", highlight=False)

        yield print_line
        return
    columns = (
        title,
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TextColumn("{task.description}", markup=False),
    )
    with bars.Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("", total=1)
        yield lambda done, note: bar.update(task, completed=done, description=f"{time_left(done)}{note}")
