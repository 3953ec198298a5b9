"""Cells of a `known:` density, which draw their own rows and are measured against the truth."""

from flows.settings.sweep import SweepSettings
from kde_tasks.blocks import Engine, Rows
from kde_tasks.errors import InputError
from storage.runs.tables import Record
from storage.tables.options import ReadOptions
from storage.tables.sources import KNOWN
lazy from flows.jobs.sweep.cells import Cell
lazy from kde_tasks.fitting import fit_class
lazy from kde_tasks.known import Draws, known_density
lazy from kde_tasks.known.squared_error import MOST_DIMS, squared_error

MOST_SAMPLES = 10**8
VERSION = 1
"""Rises whenever the same cell would get another true entropy or squared error."""


def known_name(settings: SweepSettings) -> str | None:
    return settings.data.removeprefix(KNOWN) if settings.data.startswith(KNOWN) else None


def check_known(settings: SweepSettings) -> None:
    if known_name(settings) is None:
        return
    if settings.read_options() != ReadOptions():
        raise InputError(f"{settings.data} is drawn, not read, so it takes no reading options.")
    if any(size != "all" and size > MOST_SAMPLES for size in settings.samples):
        raise InputError(f"A known density gives at most {MOST_SAMPLES:,} --samples.")


def own_rows(cell: Cell, seed: int) -> Rows:
    """Each repeat has its own seed, and so rows that are independent of the others'."""
    assert cell.known is not None
    return Draws(cell.known, cell.samples, seed)


def against_truth(cell: Cell, x: Rows, seed: int, engine: Engine) -> Record:
    """The true entropy, and the squared error of a fit to all of the cell's rows."""
    assert cell.known is not None and cell.basis is not None
    if cell.basis.has_components:
        return {}  # They are another variable, whose truth is not known.
    truth = known_density(cell.known)
    if truth.dims > MOST_DIMS:
        return {"true_entropy": truth.entropy, "ise": None}
    fitted = fit_class(x, cell.basis, cell.method, options=cell.options, seed=seed, engine=engine)
    return {"true_entropy": truth.entropy, "ise": squared_error(fitted, truth, engine, seed)}
