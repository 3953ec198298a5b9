"""The entropy of one class's rows, from scores of rows that were held out or left out."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.blocks.checkpoints import all_checkpointed
from kde_tasks.errors import InputError, NoEstimate
from kde_tasks.fitting import Fitter
from kde_tasks.model import Precision
from kde_tasks.prepare import Basis, assign_folds, moments
from kde_tasks.prepare.dependence import dependent_columns
from kde_tasks.prepare.prepared import Prepared, prepare

VERSION = 1
"""Rises whenever the same rows, basis, method and seed would give another entropy."""

PROTOCOLS = ("held-out", "loo")
FOLDS = 5
# Once this much is scored, another fold would cost a whole fit and change little.
ENOUGH_ROWS = 100_000
ENOUGH_UNITS = 1_000


@dataclass(frozen=True)
class Estimate:
    """An estimate in nats. `stderr` is its spread over samples, and says nothing of its bias."""

    value: float
    stderr: float
    samples: int

    def __float__(self) -> float:
        return self.value


@dataclass(frozen=True)
class Scores:
    """Values for held-out rows, (n,) or (n, k), with those rows' weights and units."""

    values: Array
    weights: Array | None
    units: Array | None

    @classmethod
    def of(cls, rows: Prepared, parts: list[tuple[Array, Array]]) -> Scores:
        """Join each fold's row numbers and values."""
        index, values = map(np.concatenate, zip(*parts, strict=True))
        weights = None if rows.weights is None else rows.weights[index]
        return cls(values, weights, None if rows.units is None else rows.units[index])

    def mean(self) -> tuple[float, float]:
        """The mean and its standard error, with units as the independent draws."""
        shares = np.ones(len(self.values)) if self.weights is None else self.weights
        shares = shares / shares.sum()
        mean = float(shares @ self.values)
        pulls = shares * (self.values - mean)
        if self.units is not None:
            present = np.bincount(self.units) > 0
            pulls, shares = (np.bincount(self.units, part)[present] for part in (pulls, shares))
        # A unit drags the mean toward itself, which hides that share of its deviation.
        variance = np.sum(pulls**2 / np.maximum(1 - shares, 1e-12))
        # Few units usually understate their spread, so it is that of Student's t, not the normal's.
        freedom = max(3, 1 / (shares @ shares) - 1)
        return mean, math.sqrt(variance * freedom / (freedom - 2))


def class_entropy(
    x: Rows,
    basis: Basis,
    method: str,
    *,
    options: Mapping[str, Any] | None = None,
    protocol: str = "held-out",
    seed: int = 0,
    engine: Engine,
    weights: Array | None = None,
    groups: Rows | None = None,
    index: Array | None = None,
    precision: Precision = "single",
) -> Estimate:
    """The entropy of the raw rows of `x` at `index`, in the units of the basis's space."""
    if protocol not in PROTOCOLS:
        raise InputError(f"unknown protocol {protocol!r}; choose from {', '.join(PROTOCOLS)}")
    noise_seed = None if protocol == "loo" else seed
    rows = prepare(
        x, basis, engine, noise_seed=noise_seed, weights=weights, groups=groups, index=index
    )
    check_has_entropy(rows, basis, engine)
    choices = (method, options or {}, seed)
    if protocol == "loo":
        density = Fitter(*choices, engine)(replace(rows, units=None))
        logs = density.log_density(rows.x, engine, precision, leave_out=np.arange(len(rows)))
        scores = Scores(logs, rows.weights, rows.units)
    else:
        folds = list(_held_out_rows(rows, seed))
        steps = [(len(held_out), (rows, held_out, choices, precision)) for held_out in folds]
        found = all_checkpointed(_fold_logs, engine, steps)
        scores = Scores.of(rows, list(zip(folds, found, strict=True)))
    if not np.isfinite(scores.values).all():
        raise NoEstimate(f"{method} gives some rows no finite density; try another method")
    mean, stderr = scores.mean()
    return Estimate(-mean - basis.log_jacobian, stderr, len(rows))


def _fold_logs(
    engine: Engine,
    rows: Prepared,
    held_out: Array,
    choices: tuple[str, Mapping[str, Any], int],
    precision: Precision,
) -> Array:
    training = np.delete(np.arange(len(rows)), held_out)
    density = Fitter(*choices, engine)(rows.subset(training, engine))
    return density.log_density(engine.select(rows.x, held_out), engine, precision)


def check_has_entropy(rows: Prepared, basis: Basis, engine: Engine) -> None:
    """Refuse too few rows, and rows that lie in a plane, whose entropy is minus infinity."""
    if len(rows) < 3:
        raise NoEstimate(f"there are only {len(rows)} rows, and an entropy needs 3")
    spread = moments(rows.x, engine, full=len(rows) > basis.dims)
    flat = {
        "is constant": np.flatnonzero(spread.low == spread.high),
        "is a linear function of the others": dependent_columns(rows.x, spread),
    }
    for fault, coordinates in flat.items():
        if len(coordinates):
            raise NoEstimate(
                f"{basis.describe(coordinates[0])} {fault} in these rows, so their entropy is "
                "minus infinity; keep fewer components with --dims"
            )


def folds_of(rows: Prepared, seed: int) -> Array:
    folds = assign_folds(len(rows), rows.units, seed, FOLDS)
    if not folds.any():
        raise NoEstimate("all rows are in one group, so none can be held out")
    return folds


def _held_out_rows(rows: Prepared, seed: int) -> Iterator[Array]:
    """Each fold's row numbers, until enough rows have been held out."""
    folds = folds_of(rows, seed)
    held_rows = held_units = 0
    for fold in range(folds.max() + 1):
        held_out = np.flatnonzero(folds == fold)
        yield held_out
        held_rows += len(held_out)
        held_units += len(held_out if rows.units is None else np.unique(rows.units[held_out]))
        if held_rows >= ENOUGH_ROWS and held_units >= ENOUGH_UNITS:
            return
