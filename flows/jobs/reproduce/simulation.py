"""The bias and variance of the boosting paper's estimators, on samples of a known density."""

from functools import partial
from typing import Any

import numpy as np

from flows.job import Job
from kde_tasks.blocks import Array, Engine, Threads
from kde_tasks.known import Draws, known_density
from kde_tasks.methods import find_method
from kde_tasks.methods.training import Training
from kde_tasks.model import Density

AS_PRINTED = "boost-mesh, as printed"
ESTIMATORS: dict[str, tuple[str, dict[str, Any]]] = {
    "fixed": ("lcv", {}),
    "adaptive": ("adaptive", {}),
    "boost": ("boost", {}),
    "boost-mesh": ("boost-mesh", {}),
    AS_PRINTED: ("boost-mesh", {"mesh": 0.01}),  # Any constant leaves the weights equal.
}
DENSITY = "bimodal"

_STEP = 0.04
_GRID = np.arange(-7, 11, _STEP)[:, None]


def fit(estimator: str, x: Array, width: float | None, engine: Engine) -> Density:
    """With no width, cross-validation chooses it."""
    method, options = ESTIMATORS[estimator]
    return find_method(method).fit(Training.of(x), engine, 0, width=width, **options)


def simulate(
    job: Job, designs: list[tuple[int, float]], repeats: int, seed: int
) -> list[dict[str, Any]]:
    """A record for each estimator at each number of rows and width. All see the same samples."""
    tasks = [
        partial(_errors, estimator, samples, width, repeats, seed)
        for estimator in ESTIMATORS
        for samples, width in designs
    ]
    return job.cluster.executor().run("simulations", tasks)


def limit_as_printed() -> float:
    """The squared error of f²/∫f², to which two steps of the printed Algorithm 2 converge."""
    truth = _truth()
    return float(_integral((truth**2 / _integral(truth**2) - truth) ** 2))


def _errors(estimator: str, samples: int, width: float, repeats: int, seed: int) -> dict[str, Any]:
    engine, truth = Engine(Threads(1)), _truth()
    draws = Draws(DENSITY, repeats * samples, seed)[:].reshape(repeats, samples, 1)
    curves = np.exp([fit(estimator, x, width, engine).log_density(_GRID, engine) for x in draws])
    errors = _integral((curves - truth) ** 2)
    return {
        "estimator": estimator,
        "samples": samples,
        "h": width,
        "bias²": float(_integral((curves.mean(axis=0) - truth) ** 2)),
        "variance": float(_integral(curves.var(axis=0))),
        "mise": float(errors.mean()),
        "stderr": float(errors.std(ddof=1) / np.sqrt(repeats)),
    }


def _truth() -> Array:
    return np.exp(known_density(DENSITY).log_density(_GRID))


def _integral(values: Array) -> Array:
    return values.sum(axis=-1) * _STEP
