"""The main job: an entropy for each class, method, number of dims and of samples, and repeat."""

from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from flows.job import Job
from flows.jobs.sweep.bases import Bases, find_bases, pinned_bases
from flows.jobs.sweep.cells import Cell, check_methods, check_size, chosen_classes, plan_cells
from flows.jobs.sweep.comparisons import check_comparable, save_comparisons
from flows.jobs.sweep.dispatch import Dispatcher
from flows.settings.sweep import SweepSettings
from storage.datasets import Dataset, Outline, ingest
from storage.runs.queries import public
from storage.runs.writer import RunWriter


@dataclass(frozen=True)
class Sweep:
    """A finished run."""

    run: str
    results: pa.Table
    """A row for each cell; `to_pandas()` makes it a DataFrame."""
    divergences: pa.Table
    information: pa.Table
    """These two are empty without the setting `divergences`."""


class CellsFailed(RuntimeError):
    """Some cells crashed. The others are saved, and all are in `sweep`."""

    def __init__(self, message: str, sweep: Sweep) -> None:
        super().__init__(message, sweep)
        self.sweep = sweep

    def __str__(self) -> str:
        return self.args[0]


def sweep(settings: SweepSettings, job: Job) -> Sweep:
    """Estimate each class's entropy under every combination of the settings."""
    settings, dataset, bases, cells = read_and_plan(settings, job)
    run = RunWriter(job.store, _plan(settings, job, dataset, bases, cells))
    job.stage("Store the plan", run.begin)
    with run.alive():
        job.stage("Store the basis", run.save_bases, bases.records())
        Dispatcher(job, run, dataset.name, len(cells)).finish(cells)
        failed = run.counts["failed"]
        message = f"{failed:,} of {len(cells):,} cells crashed." if failed else None
        if settings.divergences and save_comparisons(settings, job, run, dataset, bases):
            message = message or "A comparison of the classes crashed."
        job.stage("Store the results", run.end, "failed" if message else "completed", message)
    tables = (public(run.table(name)) for name in ("results", "divergences", "information"))
    outcome = Sweep(run.id, *tables)
    reused = run.counts["reused"]
    job.notice(f"Run {run.id}: {len(cells) - reused:,} cells computed, {reused:,} reused.")
    if message:
        raise CellsFailed(message, outcome)
    return outcome


def read_and_plan(
    settings: SweepSettings, job: Job
) -> tuple[SweepSettings, Dataset, Bases, list[Cell]]:
    """The first stages of a sweep or a fit. The settings come back with any pinned basis named."""
    check_methods(settings)
    settings, pinned = pinned_bases(settings, job)
    dataset = job.stage("Read the data", _read, settings, job, pinned)
    for notice in dataset.notices:
        job.notice(notice)
    bases = job.stage("Fit the basis", find_bases, settings, job, dataset, pinned)
    return settings, dataset, bases, plan_cells(settings, dataset, bases)


def _read(settings: SweepSettings, job: Job, pinned: Bases) -> Dataset:
    check = partial(_check_outline, settings, pinned)
    progress = partial(job.progress, "files")
    options = settings.read_options()
    return ingest(job.store, [settings.data], options, check=check, progress=progress)


def _check_outline(settings: SweepSettings, pinned: Bases, outline: Outline) -> None:
    classes = len(chosen_classes(settings, outline.labels))
    check_size(settings, classes)
    if settings.divergences:
        check_comparable(settings, classes)
    pinned.check_columns(outline.columns)


def _plan(
    settings: SweepSettings, job: Job, dataset: Dataset, bases: Bases, cells: list[Cell]
) -> dict[str, object]:
    return {
        "source": dataset.source,
        "digest": dataset.digest,
        "schedule": job.schedule,
        "flow_run": job.flow_run,
        "cells": len(cells),
        "left_out": dataset.left_out,
        "notices": [*dataset.notices, *bases.notices()],
        "settings": settings.model_dump(mode="json", exclude={"store"}),
    }
