"""Ishiekwene and Nwelih's estimators: Abramson's adaptive kernels, and boosting."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from annotated_types import Interval

from kde_tasks.blocks import Array, Engine
from kde_tasks.errors import NoEstimate
from kde_tasks.methods.cross_validated import lcv_width, spherical
from kde_tasks.methods.search import Width, best_width
from kde_tasks.methods.training import Training
from kde_tasks.model import Density, Model, Product, Transform

Steps = Annotated[int, Interval(ge=1, le=1000)]

Reweighting = Callable[[Model, Training, Array], Array]
"""From one step's estimate, and the logs of its weights, to the next step's before normalising."""


def fit_adaptive(
    training: Training, engine: Engine, seed: int, *, width: Width | None = None
) -> Density:
    def fit(rows: Training, width: float) -> Density:
        return _estimate(rows, _adaptive_widths(rows, width, engine), engine)

    return _at_best_width(fit, training, width, engine)


def fit_boost(
    training: Training, engine: Engine, seed: int, *, width: Width | None = None, steps: Steps = 2
) -> Density:
    """Algorithm 1: weights grow by how much each row props up its own density."""
    training.require_rows(2, "boost")

    def fit(rows: Training, width: float) -> Density:
        log_peak = -rows.dims * math.log(math.sqrt(2 * math.pi) * width)

        def reweigh(estimate: Model, rows: Training, log_weights: Array) -> Array:
            without = estimate.log_density(rows.x, engine, leave_out=rows.sources)
            weights = np.exp(log_weights)
            # ln(f/f⁻ⁱ) from f = (1 − W)·f⁻ⁱ + W·K(0); the difference of two logs would cancel.
            gains = np.logaddexp(np.log1p(-weights), log_weights + log_peak - without)
            return np.log(weights + np.maximum(gains, 0))

        return _boosted(rows, np.full(len(rows), width), steps, reweigh, engine)

    return _at_best_width(fit, training, width, engine)


def fit_boost_mesh(
    training: Training,
    engine: Engine,
    seed: int,
    *,
    width: Width | None = None,
    steps: Steps = 2,
    kernels: Literal["adaptive", "fixed"] = "adaptive",
    mesh: Width | None = None,
) -> Density:
    """Algorithm 2: weights are divided by the density or, as printed, grow by a constant `mesh`."""

    def reweigh(estimate: Model, rows: Training, log_weights: Array) -> Array:
        if mesh is not None:
            return np.logaddexp(log_weights, np.log(mesh * rows.weights))
        return log_weights - estimate.log_density(rows.x, engine)

    def fit(rows: Training, width: float) -> Density:
        fixed = kernels == "fixed"
        widths = np.full(len(rows), width) if fixed else _adaptive_widths(rows, width, engine)
        return _boosted(rows, widths, steps, reweigh, engine)

    return _at_best_width(fit, training, width, engine)


def _estimate(rows: Training, widths: Array, engine: Engine) -> Model:
    return Model(Transform.identity(rows.dims), (spherical(rows, widths, engine),))


def _adaptive_widths(rows: Training, width: float, engine: Engine) -> Array:
    pilot = _estimate(rows, np.full(len(rows), width), engine).log_density(rows.x, engine)
    return width * np.exp((np.average(pilot, weights=rows.weights) - pilot) / 2)


def _boosted(
    rows: Training, widths: Array, steps: int, reweigh: Reweighting, engine: Engine
) -> Density:
    if steps > 2 and rows.dims > 1:
        raise NoEstimate("more than two boosting steps need one dimension; try --dims 1")
    factors = [_estimate(rows, widths, engine)]
    for _ in range(steps - 1):
        (kernels,) = factors[-1].sets
        log_weights = reweigh(factors[-1], rows, kernels.log_weights[:])
        shares = engine.put(log_weights - np.logaddexp.reduce(log_weights))
        factors.append(replace(factors[-1], sets=(replace(kernels, log_weights=shares),)))
    return factors[0] if steps == 1 else Product.of(factors, engine)


def _at_best_width(
    fit: Callable[[Training, float], Density],
    training: Training,
    width: float | None,
    engine: Engine,
) -> Density:
    """The fit at the given width, or at the one with the least leave-one-out entropy."""
    rows = training.in_spatial_order(engine)

    def losses(widths: Array) -> Array:
        fits = (fit(rows, width) for width in widths)
        logs = (density.log_density(rows.x, engine, leave_out=rows.sources) for density in fits)
        return np.array([-np.average(each, weights=rows.weights) for each in logs])

    if width is None:
        width = best_width(losses, lcv_width(rows, engine))
    return replace(fit(rows, width), tuned={"width": width})
