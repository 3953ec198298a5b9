"""List the cells of a sweep, each with the key by which its answer is known."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from flows.jobs.sweep import truth
from flows.sizing import Work
from kde_tasks import cross_fitting
from kde_tasks.errors import InputError, NoEstimate
from kde_tasks.methods import find_method
from kde_tasks.prepare import Basis
from storage.datasets import ClassRows, Dataset
from storage.runs.tables import digest
from storage.tables.names import listed
lazy from flows.jobs.sweep.bases import Bases
lazy from flows.settings.sweep import SweepSettings

MOST_CELLS = 1_000_000


@dataclass(frozen=True, slots=True)
class Cell:
    """All that a worker needs for one entropy. Its rows are only an address."""

    key: str
    position: int
    rows: ClassRows
    basis: Basis | None
    reason: str | None
    """Why it has no answer, where the plan alone shows that."""
    method: str
    options: dict[str, Any]
    protocol: str
    dims: int
    samples: int
    repeat: int
    seed: int
    known: str | None = None
    """The known density from which it draws rows of its own, in place of `rows`."""

    def __str__(self) -> str:
        repeat = f", repeat {self.repeat}" if self.repeat else ""
        return f"Class {self.rows.label}: {self.method}, {self.samples:,} × {self.dims}{repeat}"

    @property
    def work(self) -> Work:
        columns = self.rows.x.shape[1]
        fits = fits_work(self.method, self.samples, self.dims, self.protocol)
        reading = Work.of_pass(self.samples, columns)
        searching = 2e-9 * self.rows.count * columns
        return Work(fits.seconds + reading.seconds + searching, fits.memory + reading.memory)


def fits_work(method: str, rows: int, dims: int, protocol: str = "held-out") -> Work:
    if protocol == "loo":
        return Work.of_fit(method, rows, dims)
    fold = Work.of_fit(method, rows - rows // cross_fitting.FOLDS, dims)
    return Work(cross_fitting.FOLDS * fold.seconds, fold.memory)


def space_of(
    dataset: Dataset, bases: Bases, label: str, dims: int | str
) -> tuple[Basis | None, str | None, int]:
    """A class's basis or else why it has none, and the number of dims either way."""
    try:
        basis = bases.of_cell(label, dims)
    except NoEstimate as reason:
        return None, str(reason), dims if isinstance(dims, int) else len(dataset.columns)
    return basis, None, basis.dims


def check_methods(settings: SweepSettings) -> None:
    for name in (*settings.methods, *settings.options):
        find_method(name).check_options(settings.options.get(name, {}))
    truth.check_known(settings)
    check_size(settings, max(1, len(settings.classes)))


def check_size(settings: SweepSettings, classes: int) -> None:
    lists = (settings.methods, settings.dims, settings.samples)
    cells = classes * settings.repeats * math.prod(len(set(values)) for values in lists)
    if cells > MOST_CELLS:
        raise InputError(f"This sweep has {cells:,} cells; the limit is {MOST_CELLS:,}.")


def chosen_classes(settings: SweepSettings, labels: Sequence[str]) -> list[str]:
    known = set(labels)
    for label in settings.classes:
        if label not in known:
            raise InputError(f"There is no class {label!r}; the classes are {listed(labels, 30)}.")
    return list(dict.fromkeys(settings.classes or labels))


def plan_cells(settings: SweepSettings, dataset: Dataset, bases: Bases) -> list[Cell]:
    versions = {name: find_method(name).version for name in settings.methods}
    known = truth.known_name(settings)
    cells: list[Cell] = []
    for label in chosen_classes(settings, dataset.labels):
        rows = dataset.classes[label]
        # `all` and the class's own size are one cell.
        sizes = dict.fromkeys(size if size != "all" else rows.count for size in settings.samples)
        for wanted in dict.fromkeys(settings.dims):
            basis, no_basis, dims = space_of(dataset, bases, label, wanted)
            space = basis.digest if basis else (no_basis, wanted)
            for samples, repeat, method in itertools.product(
                sizes, range(settings.repeats), versions
            ):
                enough = known or samples <= rows.count
                reason = no_basis or (None if enough else f"the class has only {rows.count:,} rows")
                options = settings.options.get(method, {})
                choices = (method, options, settings.protocol, dims, samples, repeat, settings.seed)
                key = digest(rows.digest, space, choices, versions[method], cross_fitting.VERSION)
                key = digest(key, known, truth.VERSION) if known else key
                cells.append(Cell(key, len(cells), rows, basis, reason, *choices, known))
    return cells
