"""Ishiekwene and Nwelih's figures and table, and the errors that they claim to reduce."""

import math
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from flows.job import Job
from flows.jobs.reproduce.curves import LOOKS, curves_of, rule_widths
from flows.jobs.reproduce.exhibits import Exhibit, Table
from flows.jobs.reproduce.simulation import DENSITY, limit_as_printed, simulate
from flows.reporting.drawing import TRUTH, Plot, add_legend, log_y, mark_sizes, panels
from flows.reporting.points import grouped
from flows.settings.reproduce import ReproduceSettings
from storage.tables.examples import BATTERY_YEARS

REPEATS = 60
SAMPLES = 1000
WIDTHS = [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
COMPARED_WIDTH = 0.6
GROWTH = [(samples, 0.4 * (samples / SAMPLES) ** -0.2) for samples in (60, 250, 1000, 4000)]

# Data 1 in the paper's Table 1: squared bias, variance and AMISE.
_PRINTED = {
    "fixed": (0.005276637, 0.019811685, 0.250883225),
    "variable": (0.002071803, 0.014789245, 0.016861048),
    "boosted": (0.002078009, 0.015168456, 0.017246655),
}


def run(settings: ReproduceSettings, job: Job) -> list[Exhibit]:
    curves = job.stage("Fit the curves", curves_of, settings, job)
    simulated = partial(simulate, job, repeats=settings.repeats or REPEATS, seed=settings.seed)
    by_width = job.stage("Simulate each width", simulated, [(SAMPLES, h) for h in WIDTHS])
    by_size = job.stage("Simulate each size", simulated, GROWTH)
    sample = f"{settings.repeats or REPEATS} samples of known:{DENSITY}"
    notes = [
        "As printed, Algorithm 2 does not converge: it tends to the density's square, normalised, "
        f"whose error is {limit_as_printed():.4f}."
    ]
    return [
        *curves,
        _battery_variances(),
        Plot("boosting-errors", f"Errors over {sample}", "", partial(_draw, by_width, by_size)),
        Table("boosting-errors", "Simulated errors", by_width + by_size, printed=False),
        Table("boosting-best", f"{sample}, of {SAMPLES:,} rows", _best(by_width), notes),
    ]


def _battery_variances() -> Table:
    count = len(BATTERY_YEARS)
    second, fourth = rule_widths(np.array(BATTERY_YEARS))
    designs = [(second, count), (fourth, count), (fourth, count - 1)]
    records = [
        {"estimator": name, "h": width, "variance": 1e3 / (2 * math.sqrt(math.pi) * rows * width)}
        | {"paper's variance": 1e3 * variance, "paper's bias²": 1e3 * bias}
        | {"paper's AMISE": 1e3 * amise}
        for (name, (bias, variance, amise)), (width, rows) in zip(
            _PRINTED.items(), designs, strict=True
        )
    ]
    notes = [
        "The variances are R(K)/(nh), with n − 1 for the boosted one. The bias terms are not "
        "reproduced. The first AMISE is ten times its two parts: a misplaced decimal point."
    ]
    return Table(
        "boosting-battery", "Table 1, Data 1 (battery lives): errors × 1,000", records, notes
    )


def _best(by_width: list[dict[str, Any]]) -> list[dict[str, Any]]:
    records = []
    for estimator, own in grouped(by_width, itemgetter("estimator")).items():
        best = min(own, key=itemgetter("mise"))
        (compared,) = (record for record in own if record["h"] == COMPARED_WIDTH)
        records.append(
            {"estimator": estimator, f"bias² at h = {COMPARED_WIDTH}": compared["bias²"]}
            | {"best h": best["h"], "mise": best["mise"], "stderr": best["stderr"]}
        )
    return records


def _draw(by_width: list[dict[str, Any]], by_size: list[dict[str, Any]], figure: Figure) -> None:
    views = [
        (by_width, "h", "bias²", "Integrated squared bias"),
        (by_width, "h", "variance", "Integrated variance"),
        (by_width, "h", "mise", "MISE"),
        (by_size, "samples", "mise", "MISE, with h = 0.4·(n/1,000)^(−1/5)"),
    ]
    grid = panels(figure, len(views), 2)
    for axes, (records, across, quantity, title) in zip(grid, views, strict=True):
        for estimator, own in grouped(records, itemgetter("estimator")).items():
            x, y, errors = ([it[name] for it in own] for name in (across, quantity, "stderr"))
            axes.errorbar(x, y, errors if quantity == "mise" else None, **LOOKS[estimator])
        axes.set(title=title, xlabel=f"h, with {SAMPLES:,} rows" if across == "h" else "rows, n")
        log_y(axes)
    grid[-1].axhline(limit_as_printed(), **TRUTH)
    mark_sizes(grid[-1], [samples for samples, _ in GROWTH])
    add_legend(figure, LOOKS | {"its limit, f²/∫f²": TRUTH})
