"""A density as a normalised product of Gaussian mixtures, which is what boosting makes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.model.mixture import Model
from kde_tasks.model.scoring import Precision
from kde_tasks.pairs.overlaps import log_overlaps


@dataclass(frozen=True)
class Product:
    """Factors have the same spherical kernels under different weights, and no transform.

    Two factors have a closed-form integral. More are integrated numerically, in one dimension.
    """

    factors: tuple[Model, ...]
    log_normaliser: float
    """ln of the product's integral."""
    tuned: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, factors: Sequence[Model], engine: Engine) -> Product:
        raw = cls(tuple(factors), 0.0)
        masses = raw._pair_masses(engine) if len(factors) == 2 else raw._lattice(engine, 1)[2]
        return cls(raw.factors, float(np.logaddexp.reduce(masses)))

    @property
    def dims(self) -> int:
        return self.factors[0].dims

    def log_density(
        self,
        x: Rows,
        engine: Engine,
        precision: Precision = "single",
        leave_out: Array | None = None,
    ) -> Array:
        # Errors add up over the factors, so many of them need the finer precision.
        precision = "double" if len(self.factors) > 2 else precision
        logs = [factor.log_density(x, engine, precision, leave_out) for factor in self.factors]
        return np.sum(logs, axis=0) - self.log_normaliser

    def sample(self, count: int, random: np.random.Generator) -> Array:
        if len(self.factors) > 2:
            points, spacing, masses = self._lattice(Engine(), 16)
            jitter = random.uniform(-spacing / 2, spacing / 2, (count, 1))
            return points[_choose(masses, count, random)] + jitter
        (kernels,), (others,) = (factor.sets for factor in self.factors)
        x, variances = kernels.centres[:], kernels.widths[:] ** 2
        firsts = np.sort(_choose(self._pair_masses(Engine()), count, random))
        seconds = np.empty(count, np.int64)
        log_weights, columns = others.log_weights[:], np.ascontiguousarray(x.T)
        for first, start, draws in zip(
            *np.unique(firsts, return_index=True, return_counts=True), strict=True
        ):
            both = variances[first, 0] + variances[:, 0]
            squares = ((columns - x[first, :, None]) ** 2).sum(axis=0)
            masses = log_weights - (squares / both + self.dims * np.log(both)) / 2
            seconds[start : start + draws] = _choose(masses, draws, random)
        # The product of two Gaussians is a Gaussian between them.
        share = variances[firsts] / (variances[firsts] + variances[seconds])
        noise = np.sqrt(share * variances[seconds]) * random.standard_normal((count, self.dims))
        return random.permutation(x[firsts] + share * (x[seconds] - x[firsts]) + noise)

    def _pair_masses(self, engine: Engine) -> Array:
        """ln of the integral of each of the first factor's kernels times the second factor."""
        (kernels,), (others,) = (factor.sets for factor in self.factors)
        overlaps = log_overlaps(kernels.centres, kernels.widths, others.log_weights, engine)
        return kernels.log_weights[:] + overlaps

    def _lattice(self, engine: Engine, refinement: int) -> tuple[Array, float, Array]:
        """Evenly spaced points wherever a kernel reaches, their spacing, and ln of their masses."""
        (kernels,) = self.factors[0].sets
        centres, widths = kernels.centres[:][:, 0], kernels.widths[:][:, 0]
        # Summing a Gaussian at steps of 0.9 of its width gives its integral to ten digits.
        spacing = 0.9 * widths.min() / math.sqrt(len(self.factors)) / refinement
        order = np.argsort(centres - 7 * widths)
        starts, stops = (
            ((centres - centres[0] + side * 7 * widths) / spacing)[order].astype(np.int64)
            for side in (-1, 1)
        )
        stops = np.maximum.accumulate(stops)
        starts[1:] = np.maximum(starts[1:], stops[:-1])
        lengths = stops - starts
        steps = np.repeat(stops - np.cumsum(lengths), lengths) + np.arange(lengths.sum())
        points = centres[0] + spacing * steps[:, None]
        return points, spacing, self.log_density(engine.put(points), engine) + math.log(spacing)


def _choose(log_masses: Array, count: int, random: np.random.Generator) -> Array:
    cumulative = np.cumsum(np.exp(log_masses - log_masses.max()))
    return np.searchsorted(cumulative, random.random(count) * cumulative[-1])
