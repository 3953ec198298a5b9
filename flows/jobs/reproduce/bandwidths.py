"""Barnard's Figures 1 to 4: a row's likelihood against its width, and the widths that result."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from flows.job import Job
from flows.jobs.reproduce.exhibits import Exhibit, Table
from flows.jobs.reproduce.sweeps import LOOKS
from flows.reporting.drawing import TRUTH, Looks, Plot, add_legend, panels
from flows.settings.reproduce import ReproduceSettings
from kde_tasks import KDE
from kde_tasks.blocks import Array
from kde_tasks.known import Draws, known_density

SAMPLES = 100
FLOOR = 0.02

_WIDTHS = np.geomspace(1e-4, 20, 1200)
_KINDS = (
    "one maximum",
    "several maxima, the largest at a reasonable h",
    "several maxima, the largest below the floor",
    "one maximum, below the floor",
)
_MARKS: Looks = {
    "local maxima": {"color": "black", "marker": "o", "linestyle": "none", "fillstyle": "none"},
    "mll's floor": {"color": "grey", "linestyle": ":"},
    "mll's h": {"color": LOOKS["mll"]["color"], "linestyle": "--"},
}


@dataclass(frozen=True)
class _Row:
    x: float
    likelihoods: Array
    """p_h(x) at each of `_WIDTHS`, from all the other rows."""
    floor: float
    chosen: float

    @property
    def peaks(self) -> Array:
        rises = np.diff(self.likelihoods)
        return 1 + np.flatnonzero((rises[:-1] > 0) & (rises[1:] <= 0))

    @property
    def best(self) -> float:
        return float(_WIDTHS[self.likelihoods.argmax()])

    @property
    def kind(self) -> int:
        """Its place in `_KINDS`."""
        if self.best >= self.floor:
            return 1 if len(self.peaks) > 1 else 0
        return 2 if len(self.peaks) > 1 else 3

    @property
    def clarity(self) -> float:
        """How well it shows its kind: a wide best h, or a rival maximum of like height."""
        if len(self.peaks) < 2:
            return self.best
        heights = self.likelihoods[self.peaks]
        across_floor = (_WIDTHS[self.peaks] < self.floor) != (self.best < self.floor)
        return -abs(np.log(2 * heights[across_floor].max(initial=1e-9) / heights.max()))


def run(settings: ReproduceSettings, job: Job) -> list[Exhibit]:
    x = Draws("bimodal", SAMPLES, settings.seed)[:]
    fits = {"mll": KDE("mll", floor=FLOOR), "local": KDE("local")}
    for name, kde in fits.items():
        job.stage(f"Fit {name}", kde.fit, x)
    widths = {name: kde.bandwidths_[np.argsort(kde.sources_), 0] for name, kde in fits.items()}
    rows = [_row(x[:, 0], place, widths["mll"][place]) for place in range(SAMPLES)]
    of_kind = [[row for row in rows if row.kind == kind] for kind in range(len(_KINDS))]
    exhibits: list[Exhibit] = []
    for number, (kind, own) in enumerate(zip(_KINDS[:3], of_kind, strict=False), 1):
        if own:
            draw = partial(_draw_likelihood, max(own, key=lambda row: row.clarity))
            exhibits.append(Plot(f"figure{number}", f"Figure {number}: {kind}", "", draw))
        else:
            job.notice(f"No row suits Figure {number}; try another --seed.")
    draw = partial(_draw_fits, x[:, 0], fits, widths)
    records = [
        {"x": row.x, "maxima": len(row.peaks), "best h": row.best, "floor": row.floor}
        | {"mll": row.chosen, "local": local}
        for row, local in zip(rows, widths["local"], strict=True)
    ]
    counts = [{"likelihood": it, "rows": len(own)} for it, own in zip(_KINDS, of_kind, strict=True)]
    notes = [f"mll left {fits['mll'].tuned_['floored_share']:.0%} of the rows at its floor."]
    return [
        *exhibits,
        Plot("figure4", f"Figure 4: {SAMPLES} rows of known:bimodal", "", draw),
        Table("bandwidths", "Each row's widths", records, printed=False),
        Table("maxima", f"Maxima over h, for {SAMPLES} rows of known:bimodal", counts, notes),
    ]


def _row(x: Array, place: int, chosen: float) -> _Row:
    distances = np.abs(np.delete(x, place) - x[place])
    kernels = np.exp(-((distances / _WIDTHS[:, None]) ** 2) / 2)
    likelihoods = kernels.mean(axis=1) / (np.sqrt(2 * np.pi) * _WIDTHS)
    return _Row(x[place], likelihoods, FLOOR * distances.max(), chosen)


def _draw_likelihood(row: _Row, figure: Figure) -> None:
    (axes,) = panels(figure, 1, height=2.4)
    axes.plot(_WIDTHS, row.likelihoods)
    axes.plot(_WIDTHS[row.peaks], row.likelihoods[row.peaks], **_MARKS["local maxima"])
    axes.axvline(row.floor, **_MARKS["mll's floor"])
    axes.axvline(row.chosen, **_MARKS["mll's h"])
    axes.set(xscale="log", xlabel="h", ylabel=f"likelihood at x = {row.x:.2f}", ylim=0)
    axes.set_xlim(min(0.01, _WIDTHS[row.peaks].min(initial=1) / 5), _WIDTHS[-1])
    axes.xaxis.set_major_formatter("{x:g}")
    add_legend(figure, _MARKS)


def _draw_fits(x: Array, fits: dict[str, KDE], widths: dict[str, Array], figure: Figure) -> None:
    above, below = panels(figure, 2, 1, 2.3, sharex=True)
    grid, order = np.linspace(-4, 8, 1200)[:, None], np.argsort(x)
    above.plot(grid, np.exp(known_density("bimodal").log_density(grid)), **TRUTH)
    for name, kde in fits.items():
        above.plot(grid, np.exp(kde.score_samples(grid)), color=LOOKS[name]["color"])
        below.plot(x[order], widths[name][order], markersize=3, linewidth=0.7, **LOOKS[name])
    above.set(ylabel="density", ylim=0)
    below.set(xlabel="x", ylabel="each row's h", ylim=0)
    add_legend(figure, {"truth": TRUTH} | {name: LOOKS[name] for name in fits})
