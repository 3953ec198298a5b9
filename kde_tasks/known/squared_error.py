"""The integrated squared error of any fitted density, against a known one."""

import math

import numpy as np

from kde_tasks.blocks import Engine
from kde_tasks.fitting import Fitted
from kde_tasks.known.densities import Known

MOST_DIMS = 32
"""Beyond this, a few points carry the whole integral, and draws miss them."""

_DRAWS = 8192
_MOST_ROUNDS = 8
_WANTED_ERROR = 0.02


def squared_error(fitted: Fitted, truth: Known, engine: Engine, seed: int = 0) -> float:
    """∫(p − f)², by importance sampling from (p + f)/2, aiming at a standard error of 2%.

    A grid would miss the needles that some estimators grow, and the closed form serves only
    Gaussian kernels.
    """
    random = np.random.default_rng([seed, _DRAWS])
    logs = np.empty(0)
    for _ in range(_MOST_ROUNDS):
        x = np.concatenate([fitted.sample(_DRAWS, random), truth.sample(_DRAWS, random)])
        low, high = np.sort([fitted.log_density(engine.put(x), engine), truth.log_density(x)], 0)
        ratio = np.exp(low - high)
        with np.errstate(divide="ignore"):
            logs = np.append(logs, high + np.log(2 * (1 - ratio) ** 2 / (1 + ratio)))
        if logs.max() == -np.inf:
            return 0.0
        terms = np.exp(logs - logs.max())
        if terms.std() / math.sqrt(len(terms)) <= _WANTED_ERROR * terms.mean():
            break
    return float(np.exp(logs.max() + np.log(terms.mean())))
