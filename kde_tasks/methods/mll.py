"""Barnard's maximum leave-one-out likelihood: each row's H best explains the other rows."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Ge, Interval

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.errors import NoEstimate
from kde_tasks.methods.mll_shapes import SHAPES, Bandwidths
from kde_tasks.methods.mll_start import Start, find_start
from kde_tasks.methods.training import Training
from kde_tasks.model import Model, Transform
from kde_tasks.pairs import farthest_distances
from kde_tasks.pairs.moments import Points, weighted_moments

_LEAST_FLOOR = 1e-9
"""Stands in for no floor, where tied values would give a width of exactly zero."""


def fit(
    training: Training,
    engine: Engine,
    seed: int,
    *,
    shape: Literal["spherical", "diagonal", "full"] = "diagonal",
    solver: Literal["direct", "gradient"] = "direct",
    start: Any = "hall",
    floor: Annotated[float, Interval(ge=0, le=1)] = 0.02,
    tolerance: Annotated[float, Ge(0)] = 1e-3,
    iterations: Annotated[int, Ge(1)] = 20,
) -> Model:
    training.require_rows(2, "mll")
    rows = training.in_spatial_order(engine)
    count, dims = rows.x.shape
    points = Points.of(rows.x, rows.weights, engine)
    constant = np.flatnonzero(points.low == points.high)
    if len(constant) == dims or (len(constant) and shape == "diagonal"):
        raise NoEstimate(
            f"column {constant[0] + 1} is constant, so it has no bandwidth; try --dims"
        )
    first = find_start(start, rows, engine, seed)
    farthest = None if shape == "diagonal" else farthest_distances(rows.x, engine)
    settings = _Settings(shape, solver, max(floor, _LEAST_FLOOR), tolerance, iterations)
    entries = dims**2 if shape == "full" else dims
    widths, *reports = engine.map(
        _fit_block,
        count,
        points,
        first,
        farthest,
        settings,
        width=16 * entries + (0 if first.transform.matrix is None else 2 * dims**2),
        cost=count * (entries + 4) * iterations,
        # Each iteration of a block costs the interpreter as much, however few its rows.
        least=min(2048, max(512, count // 8)),
    )
    order = np.argsort(rows.sources)
    names = "converged", "floored", "iterations"
    per_row = {name: report[:][order] for name, report in zip(names, reports, strict=True)}
    tuned = {
        "floored_share": float(per_row["floored"].mean()),
        "unconverged_share": float((~per_row["converged"]).mean()),
    }
    return Model(Transform.identity(dims), (rows.kernels(shape, widths, engine),), tuned, per_row)


@dataclass(frozen=True)
class _Settings:
    shape: str
    solver: str
    floor: float
    tolerance: float
    iterations: int


def _fit_block(
    block: slice, points: Points, start: Start, farthest: Rows | None, settings: _Settings
) -> tuple[Array, ...]:
    """Rows don't depend on each other, so a block iterates alone and each row stops by itself."""
    shape, x = SHAPES[settings.shape], points.x[block]
    if farthest is None:
        reach = np.maximum(x - points.low, points.high - x)
    else:
        reach = farthest[block][:, None] / math.sqrt(x.shape[1])
    floors = settings.floor * reach
    trial, _ = shape.of_moments(
        start.moments(block, settings.shape == "full"), _LEAST_FLOOR * reach
    )
    widths = trial.copy()
    ascent = _Ascent(shape, trial) if settings.solver == "gradient" else None
    converged, floored = np.zeros(len(x), bool), np.zeros(len(x), bool)
    iterations = np.zeros(len(x), np.int32)
    active = np.arange(len(x))
    while len(active) and iterations[active[0]] < settings.iterations:
        log_sums, moments = weighted_moments(points, block.start + active, shape.metric(trial))
        target, floored[active] = shape.of_moments(moments, floors[active])
        # Both solvers have arrived when Equation 3 would leave H as it is.
        done = converged[active] = shape.change(trial, target) < settings.tolerance
        iterations[active] += 1
        if ascent is not None:
            proposal = ascent.propose(active, trial, log_sums, target)
            target[~done], floored[active[~done]] = shape.of_moments(
                proposal[~done], floors[active[~done]]
            )
        widths[active] = target
        active, trial = active[~done], target[~done]
    return shape.stored(widths), converged, floored, iterations


class _Ascent:
    """Gradient ascent on log H, with Barzilai–Borwein steps that shrink after an overshoot."""

    _NOISE = 1e-5

    def __init__(self, shape: Bandwidths, start: Array) -> None:
        self._shape = shape
        self._widths, self._gradients = start.copy(), np.zeros(start.shape)
        self._values, self._steps = np.full(len(start), -np.inf), np.full(len(start), 0.5)
        self._started = False

    def propose(self, rows: Array, trial: Array, log_sums: Array, target: Array) -> Array:
        """The next HHᵀ to try, after the last trial gave these sums and this update."""
        axes = tuple(range(1, trial.ndim))
        values = log_sums - self._shape.log_volume(trial)
        new, old = self._shape.gradient(trial, target), self._gradients[rows]
        better = values >= self._values[rows] - self._NOISE
        steps = self._steps[rows]
        if self._started:
            turned = old - new
            curvature = (turned * turned).sum(axis=axes) + 1e-300
            secant = steps * (old * turned).sum(axis=axes) / curvature
            steps = np.where(better, np.where(secant > 0, secant, 2 * steps), steps / 4)
            kept = rows[better]
            self._values[kept] = values[better]
        else:
            # The start may lie below the floor, where no later trial could match its value.
            kept, self._started = rows, True
        self._widths[kept], self._gradients[kept] = trial[better], new[better]
        gradients = self._gradients[rows]
        longest = 1 / np.maximum(np.abs(gradients).max(axis=axes), 1e-3)
        self._steps[rows] = steps = np.minimum(steps, longest)
        return self._shape.stretched(self._widths[rows], np.expand_dims(steps, axes) * gradients)
