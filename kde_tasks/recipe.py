"""Everything that a `KDE` was fitted from, so that it can be fitted again with rows held out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.cross_fitting import splits
from kde_tasks.derived.bounds import Bounds, soften_edges
from kde_tasks.derived.operations import AnyDensity, within
from kde_tasks.errors import InputError
from kde_tasks.fitting import NOISY_METHODS, Fitter
from kde_tasks.inputs import without_weightless
from kde_tasks.prepare import Basis, find_steps, moments
from kde_tasks.prepare.prepared import Prepared, prepare


@dataclass(frozen=True)
class Recipe:
    x: Rows
    weights: Array | None
    groups: Array | None
    bounds: Bounds | None
    method: str
    options: dict[str, Any]
    seed: int

    def fit(self, engine: Engine) -> AnyDensity:
        return self._fit(self._prepare(engine)[1], engine)

    def held_out_scores(self, engine: Engine, precision: Any) -> tuple[Array, Array | None]:
        """Log-densities of rows as a user would score them, without noise, and their weights."""
        raw, rows = self._prepare(engine)
        scored, scores = [], []
        for training, held_out in splits(rows, self.seed):
            density = self._fit(rows.subset(training, engine), engine)
            scores.append(density.log_density(engine.select(raw, held_out), engine, precision))
            scored.append(held_out)
        weights = None if rows.weights is None else rows.weights[np.concatenate(scored)]
        return np.concatenate(scores), weights

    def _prepare(self, engine: Engine) -> tuple[Rows, Prepared]:
        x, weights, groups = without_weightless(self.x, engine, self.weights, self.groups)
        noisy = self.method in NOISY_METHODS
        basis = Basis.as_given(find_steps(x, engine) if noisy else np.zeros(x.shape[1]))
        rows = prepare(x, basis, engine, noise_seed=self.seed, weights=weights, groups=groups)
        if self.bounds is not None:
            _check_inside(x, self.bounds, engine)
            rows = replace(rows, x=soften_edges(rows.x, self.bounds, self.seed, engine))
        return x, rows

    def _fit(self, rows: Prepared, engine: Engine) -> AnyDensity:
        return within(Fitter(self.method, self.options, self.seed, engine)(rows), self.bounds)


def _check_inside(x: Rows, bounds: Bounds, engine: Engine) -> None:
    spread = moments(x, engine, full=False)
    for column in np.flatnonzero((spread.low < bounds.low) | (spread.high > bounds.high)):
        raise InputError(
            f"column {column} runs from {spread.low[column]:g} to {spread.high[column]:g}, "
            f"outside its bounds ({bounds.low[column]:g}, {bounds.high[column]:g})"
        )
