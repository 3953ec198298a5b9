"""`--divergences`: compare all classes, once for each method, dims, samples and repeat."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

from flows.job import Job
from flows.jobs.sweep.bases import Bases
from flows.jobs.sweep.cells import chosen_classes, fits_work, space_of
from flows.jobs.sweep.compute import attempt, no_answer
from flows.jobs.sweep.draws import draw_rows, repeat_seed
from flows.settings.sweep import SweepSettings
from flows.sizing import Work
from kde_tasks import cross_fitting
from kde_tasks.blocks import Engine
from kde_tasks.errors import InputError, NoEstimate
from kde_tasks.methods import find_method
from kde_tasks.prepare import Basis
from storage.datasets import ClassRows, Dataset
from storage.runs.catalogue import all_runs
from storage.runs.reuse import find_saved
from storage.runs.tables import KEY, POSITION, Record, digest
from storage.runs.writer import RunWriter
lazy from kde_tasks.comparing import MOST_CLASSES, compare_classes

_MATRICES = ("cross_entropy", "cross_entropy_stderr", "divergence", "divergence_stderr")


@dataclass(frozen=True)
class _Comparison:
    classes: list[ClassRows]
    basis: Basis | None
    reason: str | None
    dims: int
    method: str
    options: dict[str, Any]
    samples: int | None
    """Rows of each class, or None for all."""
    repeat: int
    seed: int

    def key(self, dataset: Dataset) -> str:
        # Groups can span classes, so the classes' own digests would not be enough.
        labels = [rows.label for rows in self.classes]
        space = self.basis.digest if self.basis else (self.reason, self.dims)
        method = (self.method, self.options, find_method(self.method).version)
        draw = (self.samples, self.repeat, self.seed, cross_fitting.VERSION)
        return digest(dataset.digest, labels, space, method, draw)

    @property
    def work(self) -> Work:
        sizes = [min(self.samples or rows.count, rows.count) for rows in self.classes]
        fits = [fits_work(self.method, size, self.dims) for size in sizes]
        held = Work.of_pass(sum(sizes), self.classes[0].x.shape[1])
        scoring = 5e-11 * sum(sizes) ** 2 * self.dims * (self.method != "gaussian")
        seconds = sum(fit.seconds for fit in fits) + held.seconds + scoring
        return Work(seconds, max(fit.memory for fit in fits) + held.memory)


def check_comparable(settings: SweepSettings, classes: int) -> None:
    if settings.basis != "shared" or settings.protocol != "held-out":
        raise InputError("--divergences needs a shared basis and the held-out protocol.")
    if not 2 <= classes <= MOST_CLASSES:
        raise InputError(f"--divergences needs 2 to {MOST_CLASSES} classes, not {classes:,}.")


def save_comparisons(
    settings: SweepSettings, job: Job, run: RunWriter, dataset: Dataset, bases: Bases
) -> int:
    """Fill the tables `divergences` and `information`. Returns how many comparisons crashed."""
    classes = [dataset.classes[label] for label in chosen_classes(settings, dataset.labels)]
    grid = itertools.product(
        dict.fromkeys(settings.dims),
        dict.fromkeys(settings.samples),
        range(settings.repeats),
        dict.fromkeys(settings.methods),
    )
    crashed = 0
    for position, (dims, samples, repeat, method) in enumerate(grid):
        comparison = _Comparison(
            classes,
            *space_of(dataset, bases, classes[0].label, dims),
            method,
            settings.options.get(method, {}),
            None if samples == "all" else samples,
            repeat,
            settings.seed,
        )
        name = f"Compare the classes: {method}, {samples} × {comparison.dims}"
        key = comparison.key(dataset)
        information, pairs = job.stage(name, _answer, job, comparison, key)
        common = {
            "run": run.id,
            "dataset": dataset.name,
            "method": method,
            "space": comparison.basis and comparison.basis.space,
            "dims": comparison.dims,
            "samples": comparison.samples,
            "repeat": repeat,
            KEY: key,
        }
        first = position * len(classes) ** 2
        pairs = [pair | common | {POSITION: first + place} for place, pair in enumerate(pairs)]
        # The one row of `information` comes last, and so shows that the pairs are all there.
        job.stage("Store the divergences", run.save, "divergences", pairs)
        information |= common | {POSITION: position}
        job.stage("Store the information", run.save, "information", [information])
        if information["status"] == "failed":
            job.notice(f"“{name}” crashed. {information['message']}")
            crashed += 1
    return crashed


def _answer(job: Job, comparison: _Comparison, key: str) -> tuple[Record, list[Record]]:
    runs = all_runs(job.store)
    if saved := find_saved(runs, "information", [key]).get(key):
        holder = next(run for run in runs if run.id == saved["run"])
        return saved | {"reused": True}, holder.table("divergences", [key]).to_pylist()
    if comparison.reason:
        return no_answer("na", comparison.reason) | {"reused": False}, []
    with job.engine(key, comparison.work) as engine:
        answer = attempt(_compare, comparison, engine)
    pairs = answer.pop("pairs", [])
    return answer | {"reused": False}, pairs


def _compare(comparison: _Comparison, engine: Engine) -> Record:
    assert comparison.basis is not None
    seed, size = repeat_seed(comparison.seed, comparison.repeat), comparison.samples
    members = [rows for rows in comparison.classes if rows.count >= (size or 0)]
    if len(members) < 2:
        raise NoEstimate(f"fewer than two classes have {size:,} rows")
    found = compare_classes(
        [rows.x for rows in members],
        comparison.basis,
        comparison.method,
        options=comparison.options,
        seed=seed,
        engine=engine,
        groups=[rows.group_keys[:] if rows.group_keys else None for rows in members],
        indexes=[draw_rows(rows.count, size or rows.count, seed) for rows in members],
    )
    places = {rows.label: place for place, rows in enumerate(members)}
    reasons = {
        rows.label: found.reasons.get(places[rows.label])
        if rows.label in places
        else f"it has only {rows.count:,} rows"
        for rows in comparison.classes
    }
    if math.isnan(found.mutual_information):
        label = next(label for label in reasons if reasons[label])
        raise NoEstimate(f"fewer than two classes have an estimate; {label}: {reasons[label]}")
    pairs = []
    for scored, fitted in itertools.product(reasons, repeat=2):
        pair: Record = {"class": scored, "other": fitted, "status": "ok"}
        if lacking := [label for label in (scored, fitted) if reasons[label]]:
            pair |= {"status": "na", "message": f"{lacking[0]}: {reasons[lacking[0]]}"}
        else:
            at = places[scored], places[fitted]
            pair |= {name: float(getattr(found, name)[at]) for name in _MATRICES}
        pairs.append(pair)
    return {
        "classes": sum(reason is None for reason in reasons.values()),
        "mutual_information": found.mutual_information,
        "stderr": found.mutual_information_stderr,
        "pairs": pairs,
    }
