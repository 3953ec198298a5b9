"""The distribution function of a density of one column, and its inverse."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.chebyshev import Chebyshev, chebpts2
from scipy import special
from scipy.interpolate import CubicHermiteSpline
from scipy.optimize.elementwise import find_root

from kde_tasks.blocks import Array
from kde_tasks.derived.factors import full_widths
from kde_tasks.derived.kernels import log_kernel
from kde_tasks.model import Model
from kde_tasks.pairs import compiled

PIECES = 4096
BRACKETS = 64
NODES = (1 + chebpts2(24)) / 2
INTERPOLATION_ERROR = 1e-11


@dataclass(frozen=True)
class Cumulative:
    """For each set of a model: centres, widths and weights in the user's units, and its tail."""

    sets: tuple[tuple[Array, Array, Array, float], ...]

    @classmethod
    def of(cls, model: Model) -> Cumulative:
        return cls(
            tuple(
                (
                    model.transform.invert(kernels.centres[:])[:, 0],
                    full_widths(kernels, model.transform.back)[:, 0],
                    np.exp(kernels.log_weights[:]),
                    kernels.tail,
                )
                for kernels in model.sets
            )
        )

    def __call__(self, x: Array) -> Array:
        points, places = np.unique(x, return_inverse=True)
        return np.clip(self._at_ascending(points), 0, 1)[places].reshape(x.shape)

    def landmarks(self, least: float) -> Array:
        """Ascending points through the bulk, with less than `least` of the mass past each end."""
        centres = np.concatenate([centres for centres, *_ in self.sets])
        reach = max(-special.stdtrit(tail, least / 2) * w.max() for _, w, _, tail in self.sets)
        inner = np.quantile(centres, np.linspace(0, 1, BRACKETS))
        outer = reach * 4.0 ** -np.arange(8)
        return np.unique(np.r_[inner[0] - outer, inner, inner[-1] + outer])

    def _at_ascending(self, x: Array) -> Array:
        """Interpolate where points are dense. In a rising function, no kernel can hide."""
        if len(x) <= 4 * len(NODES):
            return self._summed(x)
        if np.isfinite(x[[0, -1]]).all():
            nodes = x[0] + (x[-1] - x[0]) * NODES
            masses = self._summed(nodes)
            series = Chebyshev.fit(nodes - x[0], masses, len(NODES) - 1, full=True)[0]
            if np.abs(series.coef[-4:]).max() <= INTERPOLATION_ERROR * masses[0]:
                return series(x - x[0])
        return np.concatenate([self._at_ascending(half) for half in np.array_split(x, 2)])

    def _summed(self, x: Array) -> Array:
        parts = [_sum_masses(x, *kernels, _tail_pieces(tail)) for *kernels, tail in self.sets]
        return np.sum(parts, axis=0)


def invert(cdf: Callable[[Array], Array], shares: Array, landmarks: Array) -> Array:
    """Where a distribution function reaches each share, which the landmarks must bracket."""
    reached = np.maximum.accumulate(cdf(landmarks))
    above = np.searchsorted(reached, shares).clip(1, len(landmarks) - 1)
    bracket = landmarks[above - 1], landmarks[above]
    found = find_root(
        lambda x, p: cdf(x) / p - 1, bracket, args=(shares,), tolerances={"fatol": 1e-11}
    )
    # Rounding can leave a share next to 1 just out of reach.
    return np.where(found.success, found.x, bracket[1])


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
