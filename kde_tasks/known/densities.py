"""The known densities' draws, log-densities and entropies."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import special
lazy from scipy.stats import qmc

from kde_tasks.blocks import Array
from kde_tasks.blocks.executor import one_blas_thread

_LOG_TWO_PI = math.log(2 * math.pi)


class Known(Protocol):
    @property
    def dims(self) -> int: ...

    @property
    def entropy(self) -> float:
        """In nats."""

    def sample(self, count: int, random: np.random.Generator) -> Array: ...

    def log_density(self, x: Array) -> Array: ...


@dataclass(frozen=True, eq=False)
class NormalMixture:
    weights: Array
    means: Array
    factors: Array
    """(k, d, d), the covariances' Cholesky factors."""

    @classmethod
    def of(cls, weights: Any, means: Any, covariances: Any) -> NormalMixture:
        return cls(
            np.array(weights, float), np.array(means, float), np.linalg.cholesky(covariances)
        )

    @classmethod
    def standard(cls, dims: int) -> NormalMixture:
        return cls.of([1], np.zeros((1, dims)), np.eye(dims)[None])

    @property
    def dims(self) -> int:
        return self.means.shape[1]

    @cached_property
    def entropy(self) -> float:
        """H(x) = H(x, component) − H(component | x). Only the last, small term is numerical."""
        joint = self.dims / 2 - float(self.weights @ self._log_peaks)
        return joint if len(self.weights) == 1 else joint - self._doubt()

    def sample(self, count: int, random: np.random.Generator) -> Array:
        chosen = random.choice(len(self.weights), count, p=self.weights)
        x = random.standard_normal((count, self.dims))
        with one_blas_thread():
            for component, (mean, factor) in enumerate(zip(self.means, self.factors, strict=True)):
                x[chosen == component] = mean + x[chosen == component] @ factor.T
        return x

    def log_density(self, x: Array) -> Array:
        return np.logaddexp.reduce(self._log_terms(x))

    @cached_property
    def _log_peaks(self) -> Array:
        volumes = np.log(self.factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
        return np.log(self.weights) - volumes - self.dims * _LOG_TWO_PI / 2

    @cached_property
    def _whiteners(self) -> Array:
        return np.linalg.inv(self.factors).mT

    def _log_terms(self, x: Array) -> Array:
        with one_blas_thread():
            squares = [
                (((x - mean) @ whitener) ** 2).sum(axis=1)
                for mean, whitener in zip(self.means, self._whiteners, strict=True)
            ]
        return self._log_peaks[:, None] - np.array(squares) / 2

    def _doubt(self) -> float:
        """H(component | x), within about 1e-4, from Sobol points under each component."""
        count = 2 ** (16 if self.dims <= 16 else 12)
        noise = qmc.MultivariateNormalQMC(np.zeros(self.dims), rng=0).random(count)
        doubts = [
            special.entr(special.softmax(self._log_terms(mean + noise @ factor.T), axis=0)).sum()
            for mean, factor in zip(self.means, self.factors, strict=True)
        ]
        return float(self.weights @ doubts) / count


def tilted_normals(dims: int) -> NormalMixture:
    """Four equal normals, each turned its own way, with widths from 0.2 to 1.5."""
    random = np.random.RandomState(0)  # NumPy promises never to change this stream.
    means = 2 * random.standard_normal((4, dims))
    axes = np.linalg.qr(random.standard_normal((4, dims, dims)))[0] * np.geomspace(1.5, 0.2, dims)
    return NormalMixture.of(np.full(4, 0.25), means, axes @ axes.mT)


@dataclass(frozen=True)
class StudentT:
    """With the identity as its scale matrix."""

    dims: int
    tail: float = 5.0

    @property
    def entropy(self) -> float:
        power = (self.tail + self.dims) / 2
        return float(power * (special.psi(power) - special.psi(self.tail / 2))) - self._log_peak

    def sample(self, count: int, random: np.random.Generator) -> Array:
        stretch = np.sqrt(self.tail / random.chisquare(self.tail, (count, 1)))
        return stretch * random.standard_normal((count, self.dims))

    def log_density(self, x: Array) -> Array:
        falls = np.log1p((x**2).sum(axis=1) / self.tail)
        return self._log_peak - (self.tail + self.dims) / 2 * falls

    @property
    def _log_peak(self) -> float:
        gammas = math.lgamma((self.tail + self.dims) / 2) - math.lgamma(self.tail / 2)
        return gammas - self.dims / 2 * math.log(self.tail * math.pi)


@dataclass(frozen=True)
class Banana:
    """Each second column is the square of the standard normal one before it, plus noise."""

    dims: int
    noise: float = 0.3

    @property
    def entropy(self) -> float:
        return self.dims / 2 - self._log_peak

    def sample(self, count: int, random: np.random.Generator) -> Array:
        x = random.standard_normal((count, self.dims))
        x[:, 1::2] = x[:, :-1:2] ** 2 + self.noise * x[:, 1::2]
        return x

    def log_density(self, x: Array) -> Array:
        misses = (x[:, 1::2] - x[:, :-1:2] ** 2) / self.noise
        return self._log_peak - ((x[:, ::2] ** 2).sum(axis=1) + (misses**2).sum(axis=1)) / 2

    @property
    def _log_peak(self) -> float:
        return -self.dims * _LOG_TWO_PI / 2 - self.dims // 2 * math.log(self.noise)
