"""Fit a density to each class, and store them as a model.

A class has the rows, basis and seed that it would have as a cell of a sweep.
"""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from flows.job import Job
from flows.jobs.sweep import read_and_plan, truth
from flows.jobs.sweep.cells import Cell
from flows.jobs.sweep.draws import draw_rows
from flows.settings.base import Where
from flows.settings.models import FitSettings
from flows.sizing import Work
from kde_tasks.blocks import Engine, Rows, Threads, take
from kde_tasks.errors import InputError, NoEstimate
from kde_tasks.fitting import fit_class
from storage.datasets.ingest import check_name
from storage.location import Location
from storage.models import ModelClass, StoredModel, model_place, save_model
from storage.models.densities import has_density, save_density
from storage.runs.tables import digest
from storage.tables.names import listed
from storage.tables.table import few


def fit(settings: FitSettings, job: Job) -> StoredModel:
    """Fit one density for each class, and store them as a model."""
    check_name(settings.name, "model")
    sweep, dataset, _, cells = read_and_plan(settings.as_sweep(), job)
    if short := [cell.rows.label for cell in cells if _capped(cell) is not cell]:
        job.notice(f"These classes have fewer rows than --samples, so all count: {listed(short)}.")
    key = digest(dataset.digest, [(cell.rows.label, cell.key) for cell in cells])
    place = model_place(job.store, settings.name, key)
    classes = [_Class(_capped(cell), place, f"class-{cell.position}") for cell in cells]
    unfitted = _Fitting(job, classes).finish()
    faults = [f"class {label!r} has no density: {why}." for label, why in unfitted.items()]
    if len(unfitted) == len(classes):
        raise InputError(f"Nothing could be fitted; {faults[0]}")
    for notice in few([f"The {fault}" for fault in faults]):
        job.notice(notice)
    members = [it.member() for it in classes if it.cell.rows.label not in unfitted]
    kept = settings.model_dump(mode="json", exclude=set(Where.model_fields))
    kept |= {"basis": sweep.basis, "basis_from": sweep.basis_from}
    saved = (job.store, settings.name, key, dataset, members, unfitted, kept)
    return job.stage("Store the model", save_model, *saved)


def _capped(cell: Cell) -> Cell:
    enough = cell.known or cell.samples <= cell.rows.count
    return cell if enough else replace(cell, samples=cell.rows.count)


@dataclass(frozen=True)
class _Class:
    cell: Cell
    model: Location
    group: str

    @property
    def work(self) -> Work:
        cell = self.cell
        fitting = Work.of_fit(cell.method, cell.samples, cell.dims)
        reading = Work.of_pass(cell.samples, cell.rows.x.shape[1])
        return Work(fitting.seconds + reading.seconds, fitting.memory + reading.memory)

    @property
    def is_saved(self) -> bool:
        return has_density(self.model / self.group)

    def fit(self, engine: Engine) -> str | None:
        """Save the density, or say why there is none."""
        cell, rows = self.cell, self.cell.rows
        if cell.basis is None:
            return cell.reason
        x = truth.own_rows(cell, cell.seed) if cell.known else rows.x
        index = draw_rows(x.shape[0], cell.samples, cell.seed)
        whole = index is None and not engine.workspace.durable
        try:
            fitted = fit_class(
                x[:] if whole else x,
                cell.basis,
                cell.method,
                options=cell.options,
                seed=cell.seed,
                engine=engine,
                groups=rows.group_keys,
                index=index,
            )
        except NoEstimate as reason:
            return str(reason)
        sources: Rows = np.arange(cell.samples) if cell.known else rows.source_rows
        sources = sources if index is None else take(sources, index)
        save_density(self.model / self.group, fitted.density, sources)
        return None

    def member(self) -> ModelClass:
        cell = self.cell
        assert cell.basis is not None
        return ModelClass(cell.rows.label, self.group, cell.basis, cell.rows.count, cell.samples)


class _Fitting:
    """Each stage can be retried, and then fits only the classes that are not yet saved."""

    def __init__(self, job: Job, classes: list[_Class]) -> None:
        self._job, self._classes = job, classes
        self._reasons: dict[str, str | None] = {}

    def finish(self) -> dict[str, str]:
        """Returns the classes that have no density, with the reason."""
        job = self._job
        job.stage("Reuse saved classes", self._reuse)
        small, large = job.split(self._waiting(self._classes), lambda it: it.work)
        if small:
            job.stage(f"Fit {len(small):,} classes", self._fit_whole, small)
        for it in large:
            job.stage(str(it.cell), self._fit_alone, it)
        reasons = ((it.cell.rows.label, self._reasons[it.group]) for it in self._classes)
        return {label: reason for label, reason in reasons if reason}

    def _reuse(self) -> None:
        present = set(self._classes[0].model.names())
        for it in self._classes:
            if it.group in present and it.is_saved:
                self._done(it, None)

    def _fit_whole(self, classes: list[_Class]) -> None:
        classes = sorted(self._waiting(classes), key=lambda it: -it.work.seconds)
        tasks = [partial(it.fit, Engine(Threads(1))) for it in classes]
        with closing(self._job.cluster.executor().stream("classes", tasks)) as finishing:
            for finished in finishing:
                for number, reason in finished:
                    self._done(classes[number], reason())

    def _fit_alone(self, it: _Class) -> None:
        with self._job.engine(digest("fit", it.cell.key), it.work) as engine:
            self._done(it, None if it.is_saved else it.fit(engine))

    def _waiting(self, classes: list[_Class]) -> list[_Class]:
        return [it for it in classes if it.group not in self._reasons]

    def _done(self, it: _Class, reason: str | None) -> None:
        self._reasons[it.group] = reason
        self._job.progress("classes", len(self._reasons), len(self._classes))
