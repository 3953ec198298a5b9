"""Experiments that are ordinary sweeps, and so are stored, resumable and distributed."""

from collections.abc import Sequence
from typing import Any

from flows.job import Job
from flows.jobs.sweep import sweep
from flows.reporting.drawing import looks
from flows.settings.base import Reading, Where
from flows.settings.reproduce import ReproduceSettings
from flows.settings.sweep import SweepSettings
from flows.summary import Record

NO_FLOOR, EARLY = "mll, no floor", "mll, 3 steps"
VARIANTS = {NO_FLOOR: {"floor": 0}, EARLY: {"iterations": 3}}
"""The paper uses no floor in several dimensions, and doesn't say when it stops iterating."""
SMOOTH = "smooth-mll"
METHODS = ("lcv", "localp", "local", "hall", "mll", NO_FLOOR, EARLY, "gaussian")
LOOKS = looks(METHODS) | {SMOOTH: {"color": "black", "marker": "*"}}

_SHARED = {*Reading.model_fields, *Where.model_fields, "data", "classes", "seed"}


def swept(
    settings: ReproduceSettings, job: Job, methods: Sequence[str], **choices: Any
) -> list[Record]:
    """The cells of a sweep with these further settings. Each variant needs a run of its own."""

    def cells(**own: Any) -> list[Record]:
        values = settings.model_dump(include=_SHARED) | choices | own
        return sweep(SweepSettings.of(values), job).results.to_pylist()

    records = cells(methods=[name for name in methods if name not in VARIANTS])
    for name in (name for name in methods if name in VARIANTS):
        varied = cells(methods=["mll"], options={"mll": VARIANTS[name]})
        records += [{**record, "method": name} for record in varied]
    return records


def both_protocols(settings: ReproduceSettings, job: Job, **choices: Any) -> list[Record]:
    """Table I's design as printed, and again held out, where the default method joins in."""
    return [
        *swept(settings, job, METHODS, protocol="loo", basis="per-class", **choices),
        *swept(settings, job, [*METHODS, SMOOTH], basis="per-class", **choices),
    ]
