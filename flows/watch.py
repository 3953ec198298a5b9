"""Who is told of a job's progress. The base class is silent."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from flows.text import printable


class Watcher:
    shows_dashboard = False
    """Whether a cluster that is started for the job should serve a dashboard, which takes time."""

    def dashboard(self, address: str) -> None:
        """The job's Dask cluster can be watched here."""

    def doing(self, stage: str) -> None:
        """A stage begins."""

    def notice(self, text: str) -> None:
        """Something that the user should know."""

    def progress(self, unit: str, done: int, total: int | None) -> None:
        """So many cells, rows or the like are done."""

    def blocks(self, step: str, done: int, total: int) -> None:
        """So many blocks are done in one step of a blockwise stage."""


class _Notices(Watcher):
    def notice(self, text: str) -> None:
        print(printable(text), file=sys.stderr, flush=True)


class _ProgressBar(_Notices):
    def __init__(self, bar: Any) -> None:
        self._bar = bar
        self._line = bar.add_task("Starting", total=None, count="", step="")

    def doing(self, stage: str) -> None:
        self._bar.update(self._line, description=printable(stage), step="")

    def progress(self, unit: str, done: int, total: int | None) -> None:
        count = f"{done:,} {unit}" if total is None else f"{done:,} of {total:,} {unit}"
        self._bar.update(self._line, completed=done, total=total, count=count)

    def blocks(self, step: str, done: int, total: int) -> None:
        self._bar.update(self._line, step=f"({step.replace('_', ' ')}: {done:,} of {total:,})")


@contextmanager
def terminal() -> Iterator[Watcher]:
    """Notices on stderr, under a progress bar if that is a terminal."""
    if not sys.stderr.isatty():
        yield _Notices()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    with Progress(
        BarColumn(24),
        TextColumn("{task.fields[count]}"),
        TimeElapsedColumn(),
        TextColumn("{task.description} {task.fields[step]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=5,
    ) as bar:
        yield _ProgressBar(bar)
