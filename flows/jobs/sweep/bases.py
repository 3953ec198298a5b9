"""The bases of a sweep: pinned by an earlier run, reused from one, or fitted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from flows.job import Job
from flows.settings.base import Reading
from flows.settings.sweep import SweepSettings
from flows.sizing import Work
from kde_tasks import cross_fitting
from kde_tasks.blocks import Array
from kde_tasks.blocks.rows import TILE_ROWS
from kde_tasks.errors import InputError, NoEstimate
from kde_tasks.prepare import Basis, column_basis, component_basis, find_steps
from kde_tasks.prepare.moments import COLLECTED_VALUES, READ_VALUES
from storage.datasets import Dataset
from storage.runs.catalogue import Run, all_runs, find_run
from storage.runs.reuse import find_saved_bases
from storage.runs.tables import KEY, Record, digest
from storage.tables.names import listed

Place = tuple[str | None, str]
"""A class, or None for all of them, and a kind of basis."""

_FITTERS = {"columns": column_basis, "components": component_basis}


@dataclass(frozen=True)
class Found:
    key: str
    basis: Basis | None
    reason: str | None = None
    """Why there is no basis."""

    @classmethod
    def of(cls, record: Record) -> Found:
        basis = record["basis"] and Basis.from_json(record["basis"])
        return cls(record[KEY], basis, record["message"])


@dataclass
class Bases:
    found: dict[Place, Found] = field(default_factory=dict)
    _leading: dict[tuple[str | None, int], Basis] = field(default_factory=dict)

    @classmethod
    def of_run(cls, run: Run) -> Bases:
        records = (record for record in run.bases() if record["basis"])
        return cls({(record["class"], record["kind"]): Found.of(record) for record in records})

    def of_cell(self, label: str, dims: int | str) -> Basis:
        """Raises NoEstimate if these rows have no such basis."""
        kind = _kind(dims)
        owner = None if (None, kind) in self.found else label
        found = self.found[owner, kind]
        if found.basis is None:
            raise NoEstimate(found.reason)
        if not isinstance(dims, int):
            return found.basis
        if (owner, dims) not in self._leading:
            self._leading[owner, dims] = found.basis.first(dims)
        return self._leading[owner, dims]

    def check_columns(self, columns: Sequence[str]) -> None:
        names = next((found.basis.names for found in self.found.values() if found.basis), None)
        if names is None or names == tuple(columns):
            return
        differing = [name for name in (*names, *columns) if (name in names) != (name in columns)]
        fault = f"differ in {listed(differing)}" if differing else "are in another order"
        raise InputError(f"The earlier run's basis does not fit this data: the columns {fault}.")

    def notices(self) -> list[str]:
        left_out: dict[str, dict[str, None]] = {}
        for (label, _), found in self.found.items():
            where = "" if label is None else " in some classes"
            if basis := found.basis:
                for fault, names in [("constant", basis.constant), ("dependent", basis.dependent)]:
                    left_out.setdefault(fault + where, {}).update(dict.fromkeys(names))
        return [
            f"Left out as {fault.replace('dependent', 'linear functions of other columns')}: "
            f"{listed(names, 30)}."
            for fault, names in left_out.items()
            if names
        ]

    def records(self) -> list[Record]:
        return [
            {"class": label, "kind": kind, KEY: found.key, "message": found.reason}
            | {"basis": found.basis and found.basis.to_json()}
            for (label, kind), found in self.found.items()
        ]


def pinned_bases(settings: SweepSettings, job: Job) -> tuple[SweepSettings, Bases]:
    """The bases of `--basis-from` or of this schedule's runs, and settings that name that run."""
    if settings.basis_from is not None:
        run = find_run(job.store, settings.basis_from)
        pinned = Bases.of_run(run)
        _check_pin(settings, run, pinned)
    elif earlier := _earlier_in_schedule(settings, job):
        run, pinned = earlier
    else:
        return settings, Bases()
    update = {"basis_from": run.id, "basis": run.plan()["settings"]["basis"]}
    return settings.model_copy(update=update), pinned


def find_bases(settings: SweepSettings, job: Job, dataset: Dataset, pinned: Bases) -> Bases:
    """Every pinned basis, which later runs may want in turn, and those that it lacks."""
    noisy = settings.protocol != "loo"
    labels = [None] if settings.basis == "shared" else settings.classes or dataset.labels
    kinds = dict.fromkeys(map(_kind, settings.dims))
    keys = {
        (label, kind): digest(dataset.digest, label, kind, noisy, cross_fitting.VERSION)
        for label in labels
        for kind in kinds
        if (label, kind) not in pinned.found
    }
    saved = find_saved_bases(job.store, dataset.digest, keys.values())

    @cache
    def steps() -> Array | None:
        if not noisy:
            return None
        with job.engine(digest(dataset.digest, "steps"), Work.of_pass(*dataset.x.shape)) as engine:
            return find_steps(dataset.x, engine)

    def fit(key: str, label: str | None, kind: str) -> Found:
        x = dataset.x if label is None else dataset.classes[label].x
        with job.engine(key, Work.of_pass(*x.shape)) as engine:
            # Other blocks would round the sums another way, and so name another space.
            engine = replace(engine, block_rows=_block_rows(*x.shape))
            try:
                return Found(key, _FITTERS[kind](x, engine, names=dataset.columns, steps=steps()))
            except NoEstimate as reason:
                return Found(key, None, str(reason))

    bases = Bases(dict(pinned.found))
    for place, key in keys.items():
        bases.found[place] = Found.of(saved[key]) if key in saved else fit(key, *place)
    for notice in bases.notices():
        job.notice(notice)
    return bases


def _block_rows(count: int, columns: int) -> int:
    """Blocks of 32 MiB, or longer ones if the driver could not hold all their covariances."""
    most_blocks = max(1, COLLECTED_VALUES // columns**2)
    return TILE_ROWS * math.ceil(max(READ_VALUES / columns, count / most_blocks) / TILE_ROWS)


def _kind(dims: int | str) -> str:
    return "columns" if dims == "all" else "components"


def _check_pin(settings: SweepSettings, run: Run, pinned: Bases) -> None:
    theirs = run.plan()["settings"]
    if theirs["protocol"] == "loo" and settings.protocol != "loo":
        raise InputError(f"Run {run.id} used --protocol loo, whose basis lacks the columns' steps.")
    if theirs["basis"] == "shared" and settings.basis == "per-class":
        raise InputError(f"Run {run.id} has a shared basis; leave out --basis per-class.")
    kinds = {kind for _, kind in pinned.found}
    for dims in settings.dims:
        if _kind(dims) not in kinds:
            raise InputError(
                f"Run {run.id} has no basis for --dims {dims}; sweep its data with that first."
            )


def _earlier_in_schedule(settings: SweepSettings, job: Job) -> tuple[Run, Bases] | None:
    """The schedule's latest run on these data. It holds the first run's bases, passed down."""
    if job.schedule is None:
        return None
    ours = settings.model_dump(
        mode="json", include={"data", "protocol", "basis", *Reading.model_fields}
    )
    for run in reversed(all_runs(job.store)):
        plan = run.plan()
        same = plan["schedule"] == job.schedule and ours.items() <= plan["settings"].items()
        if same and (pinned := Bases.of_run(run)).found:
            return run, pinned
    return None
