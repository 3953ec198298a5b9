"""The operations on densities, for bounded and unbounded ones alike."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from kde_tasks.blocks import Array, Engine
from kde_tasks.derived import conditionals, marginals
from kde_tasks.derived.bounds import Bounds, Folded
from kde_tasks.errors import InputError
from kde_tasks.model import Density, Model, Precision
lazy from kde_tasks.derived.cumulative import Cumulative, invert

AnyDensity = Density | Folded

GRID_DRAWS = 8192
MOST_GRID_POINTS = 2**24


class Grid(NamedTuple):
    axes: tuple[Array, ...]
    density: Array
    """`density[i, j]` is at `(axes[0][i], axes[1][j])`."""


def unfolded(density: AnyDensity) -> Density:
    return density.unfolded if isinstance(density, Folded) else density


def within(density: Density, bounds: Bounds | None) -> AnyDensity:
    return density if bounds is None or not len(bounds.columns) else Folded.of(density, bounds)


def marginal(density: AnyDensity, columns: Array) -> AnyDensity:
    bounds = density.bounds.of_columns(columns) if isinstance(density, Folded) else None
    return within(
        marginals.marginal(_mixture(density, "marginals and conditionals"), columns), bounds
    )


def conditional(density: AnyDensity, values: Array) -> AnyDensity:
    """Of a `marginal`, given that its first columns hold these values."""
    model = _mixture(density, "conditionals")
    if not isinstance(density, Folded):
        return conditionals.conditional(model, values[None])
    given, others = np.split(np.arange(density.dims), [len(values)])
    bounds = density.bounds.of_columns(given)
    if not bounds.contain(values):
        raise InputError("the given values lie outside the bounds")
    alternatives = bounds.mirror(values, np.unique(density.images[:, given], axis=0))
    return within(conditionals.conditional(model, alternatives), density.bounds.of_columns(others))


def cdf(density: AnyDensity, x: Array) -> Array:
    if np.isnan(x).any():
        raise InputError("the values hold NaN")
    return _distribution(density)[0](x)


def quantile(density: AnyDensity, shares: Array) -> Array:
    if not ((shares >= 0) & (shares <= 1)).all():
        raise InputError("probabilities must lie between 0 and 1")
    function, landmarks = _distribution(density)
    low, high = (ends[0] for ends in _bounds(density))
    points = np.where(shares == 0, low, high)
    inner = (shares > 0) & (shares < 1)
    if inner.any():
        marks = landmarks(min(shares[inner].min(), 1 - shares[inner].max()))
        if isinstance(density, Folded):
            ends = np.array([low, high])
            marks = np.union1d(density.bounds.fold(marks[:, None]), ends[np.isfinite(ends)])
        points[inner] = invert(function, shares[inner], marks)
    return points


def grid(density: AnyDensity, points: Array, limits: Array | None, precision: Precision) -> Grid:
    if (points < 2).any() or np.prod(points, dtype=float) > MOST_GRID_POINTS:
        raise InputError(f"a grid has 2 or more points an axis, and {MOST_GRID_POINTS:,} at most")
    if limits is None:
        draws = density.sample(GRID_DRAWS, np.random.default_rng(0))
        bulk = np.quantile(draws, [0.001, 0.999], axis=0)
        limits = np.clip(bulk + [[-0.1], [0.1]] * (bulk[1] - bulk[0]), *_bounds(density)).T
    axes = tuple(map(np.linspace, limits[:, 0], limits[:, 1], points.astype(int), strict=True))
    mesh = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    logs = density.log_density(mesh.reshape(-1, len(axes)), Engine(), precision)
    return Grid(axes, np.exp(logs).reshape(mesh.shape[:-1]))


def _bounds(density: AnyDensity) -> tuple[Array, Array]:
    if isinstance(density, Folded):
        return density.bounds.low, density.bounds.high
    return np.full(density.dims, -np.inf), np.full(density.dims, np.inf)


def _mixture(density: AnyDensity, wanted: str) -> Model:
    model = unfolded(density)
    if not isinstance(model, Model):
        raise InputError(f"{wanted} need a sum of kernels, and a boosted density is a product")
    return model


def _distribution(
    density: AnyDensity,
) -> tuple[Callable[[Array], Array], Callable[[float], Array]]:
    if density.dims != 1:
        raise InputError(f"this density has {density.dims} columns; take a marginal of one first")
    whole = Cumulative.of(_mixture(density, "distribution functions"))
    function = partial(_folded_cdf, whole, density) if isinstance(density, Folded) else whole
    return function, whole.landmarks


def _folded_cdf(whole: Callable[[Array], Array], density: Folded, x: Array) -> Array:
    """The mass that each image holds between the low bound and x."""
    bounds = density.bounds
    ends = np.r_[bounds.low, bounds.high, np.clip(x.ravel(), bounds.low, bounds.high)]
    reached = whole(bounds.mirror(ends, density.images))
    masses = np.abs(reached - reached[:, :1]).sum(axis=0)
    return np.minimum(masses[2:] / masses[1], 1).reshape(x.shape)
