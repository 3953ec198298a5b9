"""The distribution function of a density of one column, and its inverse."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.interpolate import CubicHermiteSpline
from scipy.optimize.elementwise import find_root

from kde_tasks.blocks import Array, Engine
from kde_tasks.derived.kernels import full_widths, log_kernel, on_axes
from kde_tasks.model import Model
from kde_tasks.pairs import compiled

PIECES = 4096
BRACKETS = 64


@dataclass(frozen=True)
class Cumulative:
    """For each set of a model: centres, widths and weights in the user's units, and its tail."""

    sets: tuple[tuple[Array, Array, Array, float], ...]

    @classmethod
    def of(cls, model: Model) -> "Cumulative":
        model = on_axes(model)
        return cls(
            tuple(
                (
                    model.transform.invert(kernels.centres[:])[:, 0],
                    full_widths(kernels, model.transform.back, Engine())[:, 0],
                    np.exp(kernels.log_weights[:]),
                    kernels.tail,
                )
                for kernels in model.sets
            )
        )

    def __call__(self, x: Array) -> Array:
        if not x.size:
            return np.empty(x.shape)
        cost = 40 * sum(len(centres) for centres, *_ in self.sets)
        (mass,) = Engine().map(_cumulative, x.size, x.ravel(), self, cost=cost)
        return np.clip(mass[:], 0, 1).reshape(x.shape)

    def landmarks(self, least: float) -> Array:
        """Ascending points through the bulk, with less than `least` of the mass past each end."""
        centres = np.concatenate([centres for centres, *_ in self.sets])
        reach = max(-special.stdtrit(tail, least / 2) * w.max() for _, w, _, tail in self.sets)
        inner = np.quantile(centres, np.linspace(0, 1, BRACKETS))
        outer = reach * 4.0 ** -np.arange(8)
        return np.unique(np.r_[inner[0] - outer, inner, inner[-1] + outer])


def invert(cdf: Callable[[Array], Array], shares: Array, landmarks: Array) -> Array:
    """Where a distribution function reaches each share, which the landmarks must bracket."""
    reached = np.maximum.accumulate(cdf(landmarks))
    above = np.searchsorted(reached, shares).clip(1, len(landmarks) - 1)
    bracket = landmarks[above - 1], landmarks[above]
    found = find_root(
        lambda x, p: cdf(x) / p - 1, bracket, args=(shares,), tolerances={"fatol": 1e-13}
    )
    # Rounding can leave a share next to 1 just out of reach.
    return np.where(found.success, found.x, bracket[1])


def _cumulative(block: slice, x: Array, cumulative: Cumulative) -> Array:
    points = np.array(x[block])
    masses = np.zeros(len(points))
    for centres, widths, weights, tail in cumulative.sets:
        masses += _sum_masses(points, centres, widths, weights, _tail_pieces(tail))
    return masses


@functools.lru_cache(64)
def _tail_pieces(tail: float) -> Array:
    """Cubics in u = PIECES/(1 + z) for a kernel's mass beyond z, since `stdtr` is slow."""
    knots = np.arange(PIECES + 2.0)
    z = PIECES / knots[1:] - 1
    slopes = np.exp(log_kernel(z**2, tail, 1)) * PIECES / knots[1:] ** 2
    masses = special.stdtr(tail, -z)
    spline = CubicHermiteSpline(knots, np.r_[0, masses], np.r_[masses[0] * (tail <= 1), slopes])
    return np.ascontiguousarray(spline.c.T)


@compiled
def _sum_masses(x: Array, centres: Array, widths: Array, weights: Array, pieces: Array) -> Array:
    masses = np.empty(len(x))
    for i in range(len(x)):
        total = 0.0
        for j in range(len(centres)):
            offset = x[i] - centres[j]
            u = PIECES * (widths[j] / (widths[j] + abs(offset)))
            k = np.uint32(u)
            t = u - k
            beyond = ((pieces[k, 0] * t + pieces[k, 1]) * t + pieces[k, 2]) * t + pieces[k, 3]
            total += weights[j] * (1 - beyond if offset > 0 else beyond)
        masses[i] = total
    return masses
