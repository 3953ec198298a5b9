"""Find runs, and read their plans, states and tables while others may be writing them."""

import socket
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
lazy import psutil
lazy import pyarrow.compute as pc

from kde_tasks.errors import InputError
from storage.location import Location
from storage.runs.tables import KEY, POSITION, joined, parquet
from storage.store import Store

PLAN, BASES, PROGRESS, END = "plan.json", "bases.json", "progress.json", "end.json"
PARTS = "parts"
HEARTBEAT_SECONDS = 2
SILENCE_SECONDS = 120
"""A run that has been silent for this long is taken for dead."""


@dataclass(frozen=True)
class Run:
    id: str
    folder: Location
    files: frozenset[str]
    """What the folder held when it was listed."""

    @property
    def has_ended(self) -> bool:
        return END in self.files

    def plan(self) -> dict[str, Any]:
        return (self.folder / PLAN).read_json()

    def bases(self) -> list[dict[str, Any]]:
        return (self.folder / BASES).read_json() if BASES in self.files else []

    def status(self) -> dict[str, Any]:
        """Its state, its counts of cells and, once it has ended, when and why."""
        progress = None
        if not self.has_ended:
            with suppress(FileNotFoundError):
                progress = (self.folder / PROGRESS).read_json()
        if progress and _is_alive(progress):
            return {**progress, "state": "running"}
        with suppress(FileNotFoundError):
            return (self.folder / END).read_json()
        return {"state": "interrupted", "done": len(self.table("results"))}

    def table(self, name: str, keys: Sequence[str] | pa.Array | None = None) -> pa.Table:
        """The saved rows of a table in order; with `keys`, only the rows that have one."""
        whole = f"{name}.parquet"
        if whole not in self.files:
            parts = [file for file in self.files if file.startswith(f"{PARTS}/{name}-")]
            # Parts vanish only after the whole table is written.
            with suppress(FileNotFoundError):
                table = joined(name, (_read(self.folder / part, keys) for part in parts))
                return table.sort_by(POSITION) if len(table) else table
        return _read(self.folder / whole, keys)


def runs_folder(store: Store) -> Location:
    return store.location / "runs"


def all_runs(store: Store) -> list[Run]:
    """Oldest first."""
    folder = runs_folder(store)
    files = folder.files_by_folder()
    return [Run(run, folder / run, frozenset(files[run])) for run in files if PLAN in files[run]]


def find_run(store: Store, name: str) -> Run:
    """The run with this id, or with an id that starts or ends so, or the `last` one."""
    folder = runs_folder(store)
    ids = folder.names()
    if name != "last":
        ids = [run for run in ids if name and (run.startswith(name) or run.endswith(name))]
        if len(ids) > 1:
            raise InputError(f"{len(ids)} runs match {name!r}; give more of the id.")
    for run in reversed(ids):
        files = frozenset(file.path for file in (folder / run).files())
        if PLAN in files:
            return Run(run, folder / run, files)
    missing = "no runs yet" if name == "last" else f"no run {name!r}; `mllkde runs` lists them"
    raise InputError(f"The store {store.location} has {missing}.")


def read_each[Result](read: Callable[[Run], Result], runs: Sequence[Run]) -> list[Result]:
    """Read runs side by side, in order, and skip any that are deleted meanwhile."""

    def attempt(run: Run) -> list[Result]:
        try:
            return [read(run)]
        except FileNotFoundError:
            return []

    remote = bool(runs) and not runs[0].folder.is_local
    with ThreadPoolExecutor(32 if remote else min(pa.cpu_count(), 4)) as pool:
        return [result for found in pool.map(attempt, runs) for result in found]


def _read(file: Location, keys: Sequence[str] | pa.Array | None) -> pa.Table:
    try:
        content = parquet(file)
        if keys is None:
            return content.read(use_threads=False)
        wanted = pc.is_in(content.read([KEY], use_threads=False)[KEY], pa.array(keys))
        if not pc.any(wanted).as_py():
            return pa.table({})
        return content.read(use_threads=False).filter(wanted)
    except pa.ArrowInvalid:
        raise OSError(f"{file} is damaged; `mllkde delete run` removes its run.") from None


def _is_alive(progress: dict[str, Any]) -> bool:
    if progress["host"] == socket.gethostname() and not psutil.pid_exists(progress["process"]):
        return False
    silence = datetime.now(UTC) - datetime.fromisoformat(progress["at"])
    return silence.total_seconds() < SILENCE_SECONDS
