"""Prepare one class's rows and fit a density to them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.methods import find_method
from kde_tasks.model import Density, Precision
from kde_tasks.prepare import Basis
from kde_tasks.prepare.prepared import Prepared, prepare

NOISY_METHODS = frozenset({"smooth-mll"})
"""Methods whose own fit sees the noise of rounded columns. The papers' methods see none."""


@dataclass(frozen=True)
class Fitter:
    """A method with its settings, ready for any prepared rows."""

    method: str
    options: Mapping[str, Any]
    seed: int
    engine: Engine

    def __call__(self, rows: Prepared) -> Density:
        return find_method(self.method).fit(rows.training(), self.engine, self.seed, **self.options)


@dataclass(frozen=True)
class Fitted:
    """A density of a basis's coordinates, which scores and draws rows of the original columns."""

    basis: Basis
    density: Density

    def log_density(self, x: Rows, engine: Engine, precision: Precision = "single") -> Array:
        """In the units of the basis's space."""
        coordinates = self.basis.apply_rows(x, engine)
        return self.density.log_density(coordinates, engine, precision) + self.basis.log_jacobian

    def sample(self, count: int, random: np.random.Generator) -> Array:
        return self.basis.invert(self.density.sample(count, random))


def fit_class(
    x: Rows,
    basis: Basis,
    method: str,
    *,
    options: Mapping[str, Any] | None = None,
    seed: int = 0,
    engine: Engine,
    weights: Array | None = None,
    groups: Rows | None = None,
    index: Array | None = None,
) -> Fitted:
    """Fit the raw rows of `x` at `index`. The kernels' sources count those rows from 0."""
    noise_seed = seed if method in NOISY_METHODS else None
    rows = prepare(
        x, basis, engine, noise_seed=noise_seed, weights=weights, groups=groups, index=index
    )
    return Fitted(basis, Fitter(method, options or {}, seed, engine)(rows))
