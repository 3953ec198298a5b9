"""Who is told of a job's progress. The base class is silent."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from flows.text import printable

LOG_SECONDS = 60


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


class _Log(_Notices):
    """For a file or a pipe: a line of progress now and then."""

    def __init__(self) -> None:
        self._stage, self._count, self._last = "", "", time.monotonic()

    def doing(self, stage: str) -> None:
        self._stage = stage

    def progress(self, unit: str, done: int, total: int | None) -> None:
        self._count = f"{_counted(unit, done, total)}. "
        self._now_and_then(f"{self._count}{self._stage}")

    def blocks(self, step: str, done: int, total: int) -> None:
        self._now_and_then(f"{self._count}{self._stage} {_stepped(step, done, total)}")

    def _now_and_then(self, line: str) -> None:
        if time.monotonic() >= self._last + LOG_SECONDS:
            self._last = time.monotonic()
            self.notice(line)


class _ProgressBar(_Notices):
    def __init__(self, bar: Any) -> None:
        self._bar = bar
        self._line = bar.add_task("Starting", total=None, count="", step="")

    def doing(self, stage: str) -> None:
        self._bar.update(self._line, description=printable(stage), step="")

    def progress(self, unit: str, done: int, total: int | None) -> None:
        self._bar.update(self._line, completed=done, total=total, count=_counted(unit, done, total))

    def blocks(self, step: str, done: int, total: int) -> None:
        self._bar.update(self._line, step=_stepped(step, done, total))


def _counted(unit: str, done: int, total: int | None) -> str:
    return f"{done:,} {unit}" if total is None else f"{done:,} of {total:,} {unit}"


def _stepped(step: str, done: int, total: int) -> str:
    return f"({step.replace('_', ' ')}: {done:,} of {total:,})"


@contextmanager
def terminal() -> Iterator[Watcher]:
    """Notices on stderr, under a progress bar if that is a terminal."""
    if not sys.stderr.isatty():
        yield _Log()
        return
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
