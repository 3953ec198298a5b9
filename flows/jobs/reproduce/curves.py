"""The boosting paper's Figures 1 to 3, for any one column."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from flows.job import Job
from flows.jobs.reproduce.exhibits import Exhibit, Table
from flows.jobs.reproduce.simulation import ESTIMATORS, fit
from flows.jobs.sweep.draws import draw_rows
from flows.reporting.drawing import Plot, add_legend, looks, panels, short
from flows.settings.reproduce import ReproduceSettings
from kde_tasks.blocks import Array, Engine, take
from kde_tasks.errors import InputError, NoEstimate
from kde_tasks.model import Density
from kde_tasks.prepare.noise import with_noise
from storage.datasets import Outline, ingest
from storage.tables.names import listed

MOST_ROWS = 10_000
LOOKS = looks(ESTIMATORS)

_RULES, _VALIDATED = "the paper's rules", "cross-validation"


def rule_widths(x: Array) -> tuple[float, float]:
    """The paper's normal-reference widths, of second and of fourth order.

    It doesn't print the second one's constant; this is the one that its Table 1 implies.
    """
    count, spread = len(x), float(x.std(ddof=1))
    return (4 / 3 / count) ** (1 / 5) * spread, 1.02225 * count ** (-1 / 9) * spread


def curves_of(settings: ReproduceSettings, job: Job) -> list[Exhibit]:
    data = settings.data or "example:battery"
    dataset = ingest(job.store, [data], settings.read_options(), check=_check)
    for notice in dataset.notices:
        job.notice(notice)
    chosen = draw_rows(dataset.count, MOST_ROWS, settings.seed)
    x = dataset.x[:] if chosen is None else take(dataset.x, chosen)
    if chosen is not None:
        job.notice(f"The curves are fitted to {MOST_ROWS:,} of the {dataset.count:,} rows.")
    if x.min() == x.max():
        raise InputError(f"The values in {data} are all the same, so they have no density.")

    engine, (second, fourth) = Engine(), rule_widths(x)
    fits: dict[str, dict[str, Density]] = {_RULES: {}, _VALIDATED: {}}
    # Cross-validation would shrink the kernels onto the ties of rounded values. A few values of a
    # finer rounding would hide the step, but not the usual gap.
    gap = np.median(np.diff(np.unique(x)))
    noisy = with_noise(x, np.arange(len(x)), np.array([gap]), settings.seed)
    for name in ESTIMATORS:
        fits[_RULES][name] = fit(name, x, second if name == "fixed" else fourth, engine)
        try:
            fits[_VALIDATED][name] = fit(name, noisy, None, engine)
        except NoEstimate as reason:
            job.notice(f"Cross-validation gives {name} no curve: {reason}.")
    low, high = np.quantile(noisy, [0.01, 0.99])
    grid = np.linspace(low - (high - low) / 4, high + (high - low) / 4, 600)
    curves = {
        rule: {name: np.exp(it.log_density(grid[:, None], engine)) for name, it in own.items()}
        for rule, own in fits.items()
    }
    records = [
        {"estimator": name}
        | {f"h by {rule}": own.get(name) and own[name].tuned["width"] for rule, own in fits.items()}
        for name in ESTIMATORS
    ]
    draw = partial(_draw, noisy[:, 0], dataset.columns[0], grid, curves)
    return [
        Plot("boosting-curves", f"{short(dataset.name)}, {len(x):,} rows", "", draw),
        Table("boosting-widths", "The widths of the curves", records),
    ]


def _check(outline: Outline) -> None:
    if len(outline.columns) != 1:
        raise InputError(
            f"boosting draws one column, and there are {listed(outline.columns)}; "
            "--drop the others."
        )


def _draw(
    x: Array, column: str, grid: Array, curves: dict[str, dict[str, Array]], figure: Figure
) -> None:
    both = panels(figure, 2, height=3.2)
    counts, edges = np.histogram(x, min(60, round(3 * len(x) ** 0.5)), (grid[0], grid[-1]))
    for axes, (rule, own) in zip(both, curves.items(), strict=True):
        axes.stairs(counts / len(x) / np.diff(edges), edges, fill=True, color="#e4e4e4")
        for name, curve in own.items():
            axes.plot(grid, curve, markevery=50, markersize=3.5, **LOOKS[name])
        axes.set(title=f"h by {rule}", xlabel=short(column))
        axes.grid(False)
    both[0].set_ylabel("density")
    add_legend(figure, LOOKS)
