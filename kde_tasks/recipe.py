"""Everything that a `KDE` was fitted from, so that it can be fitted again with rows held out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.cross_fitting import folds_of
from kde_tasks.derived.bounds import Bounds, soften_edges
from kde_tasks.derived.operations import AnyDensity, within
from kde_tasks.errors import InputError
from kde_tasks.fitting import NOISY_METHODS, Fitter
from kde_tasks.inputs import weighted_rows, without_weightless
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
        return self._fit(self._prepare(engine), engine)

    def held_out_scores(self, engine: Engine, precision: Any) -> Array:
        """Each row's log-density as a user would score it, without noise, in a fit without it."""
        rows, used = self._prepare(engine), weighted_rows(self.weights)
        folds = folds_of(rows, self.seed)
        # Rows of weight 0 are in no fit, so they may join any fold.
        everyones = np.zeros(self.x.shape[0], folds.dtype)
        everyones[slice(None) if used is None else used] = folds
        scores = np.empty(len(everyones))
        for fold in range(folds.max() + 1):
            density = self._fit(rows.subset(np.flatnonzero(folds != fold), engine), engine)
            index = np.flatnonzero(everyones == fold)
            scores[index] = density.log_density(engine.select(self.x, index), engine, precision)
        return scores

    def _prepare(self, engine: Engine) -> Prepared:
        x, weights, groups = without_weightless(self.x, engine, self.weights, self.groups)
        noisy = self.method in NOISY_METHODS
        basis = Basis.as_given(find_steps(x, engine) if noisy else np.zeros(x.shape[1]))
        rows = prepare(x, basis, engine, noise_seed=self.seed, weights=weights, groups=groups)
        if self.bounds is not None:
            _check_inside(x, self.bounds, engine)
            rows = replace(rows, x=soften_edges(rows.x, self.bounds, self.seed, engine))
        return rows

    def _fit(self, rows: Prepared, engine: Engine) -> AnyDensity:
        return within(Fitter(self.method, self.options, self.seed, engine)(rows), self.bounds)


def _check_inside(x: Rows, bounds: Bounds, engine: Engine) -> None:
    spread = moments(x, engine, full=False)
    for column in np.flatnonzero((spread.low < bounds.low) | (spread.high > bounds.high)):
        raise InputError(
            f"column {column} runs from {spread.low[column]:g} to {spread.high[column]:g}, "
            f"outside its bounds ({bounds.low[column]:g}, {bounds.high[column]:g})"
        )
