"""Barnard's Figures 5 to 7: mean integrated squared error against the number of samples."""

from functools import partial
from operator import itemgetter
from statistics import median
from typing import Any

from flows.job import Job
from flows.jobs.reproduce.exhibits import Exhibit, Table
from flows.jobs.reproduce.sweeps import EARLY, LOOKS, NO_FLOOR, SMOOTH, swept
from flows.reporting.drawing import Plot
from flows.reporting.plots import draw_squared_errors
from flows.reporting.points import grouped
from flows.settings.reproduce import ReproduceSettings
from flows.summary import Record, mean_and_error

SAMPLES = [50, 100, 200, 500, 1000]
REPEATS = 20

_PLANE = ["lcv", "localp", "local", "hall", "mll", NO_FLOOR, EARLY, SMOOTH]
_FIGURES = {
    5: ("bimodal", ["lcv", "local", "hall", "mll", EARLY, SMOOTH]),
    6: ("delima-a", _PLANE),
    7: ("delima-c", _PLANE),
}


def run(settings: ReproduceSettings, job: Job) -> list[Exhibit]:
    repeats = settings.repeats or REPEATS
    plots: list[Exhibit] = []
    errors: list[Record] = []
    for number, (name, methods) in _FIGURES.items():
        # The error is that of a fit to all rows under either protocol, and loo costs less.
        design = {"samples": SAMPLES, "repeats": repeats, "protocol": "loo"}
        cells = swept(settings, job, methods, data=f"known:{name}", **design)
        cells = [cell for cell in cells if cell["status"] == "ok"]
        cells.sort(key=lambda cell: methods.index(cell["method"]))
        title = f"Figure {number}: known:{name}, {repeats} samples of each size"
        plots.append(Plot(f"figure{number}", title, "", partial(draw_squared_errors, cells, LOOKS)))
        errors += cells
    records: list[dict[str, Any]] = []
    cell = itemgetter("dataset", "samples", "method")
    for (density, samples, method), own in grouped(errors, cell).items():
        values = [each["ise"] for each in own]
        mean, stderr = mean_and_error(values)
        records.append(
            {"density": density, "samples": samples, "method": method, "repeats": len(own)}
            | {"mise": mean, "stderr": stderr, "median": median(values)}
        )
    wide = [
        {"density": density, "samples": samples}
        | dict.fromkeys(_PLANE)
        | {record["method"]: 1000 * record["mise"] for record in own}
        for (density, samples), own in grouped(records, itemgetter("density", "samples")).items()
    ]
    notes = ["The paper prints no numbers for these figures. mise.csv has the standard errors."]
    return [
        *plots,
        Table("mise", "Integrated squared errors", records, printed=False),
        Table("mise-by-method", "Mean integrated squared error × 1,000", wide, notes),
    ]
