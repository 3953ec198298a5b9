"""A few broad kernels with full matrices, one for each region of the data, or one for all of it."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from kde_tasks.blocks import Array, Engine, Threads
from kde_tasks.methods.training import Training
from kde_tasks.model import KernelSet, pack_triangles
from kde_tasks.smooth.shrinking import independent_count, shrunk

TAIL = 5
"""Rows are weighed as under a Student-t of these degrees of freedom, which tames wild ones."""
REFITS = 2
REASSIGNMENTS = 6
LEAST_ROWS = 8


class _Region(NamedTuple):
    weight: float
    mean: Array
    spread: Array

    @classmethod
    def of(cls, x: Array, weights: Array, worth: float, refits: int) -> _Region:
        """`worth` is how much of an independent row each row is."""
        dims, total = x.shape[1], weights.sum()
        q = np.square(x - np.median(x[:255], axis=0)).sum(axis=1)
        for left in range(refits, -1, -1):
            shares = weights / (TAIL + dims * q / (np.median(q) or q.mean() or 1))
            shares /= shares.sum()
            mean = shares @ x
            steps = (x - mean) * np.sqrt(shares)[:, None]
            region = cls(total, mean, shrunk(steps.T @ steps, worth * len(x)))
            if left:
                q = region.distances(x)[0]
        return region

    def distances(self, x: Array) -> tuple[Array, float]:
        """Each row's squared distance in this region's metric, and the log of its volume."""
        lower = np.linalg.cholesky(self.spread)
        z = scipy.linalg.solve_triangular(lower, (x - self.mean).T, lower=True, check_finite=False)
        return np.einsum("dn,dn->n", z, z), np.log(np.diag(lower)).sum()

    def log_density(self, x: Array) -> Array:
        """Less a constant that all regions share."""
        q, log_volume = self.distances(x)
        return np.log(self.weight) - log_volume - (TAIL + x.shape[1]) / 2 * np.log1p(q / TAIL)


@dataclass(frozen=True)
class RegionKernels:
    regions: list[_Region]
    whitening: Array

    def __call__(self, shift: float, shrinkage: float) -> KernelSet:
        weights, means, spreads = map(np.array, zip(*self.regions, strict=True))
        weights /= weights.sum()
        if shrinkage > 0:
            pooled = np.tensordot(weights, spreads, 1)
            target = pooled if len(weights) > 1 else np.diag(np.diag(pooled))
            sizes = np.tensordot(spreads, np.linalg.inv(target)) / len(target)
            spreads = (spreads + shrinkage * sizes[:, None, None] * target) / (1 + shrinkage)
        # The factor of the whitened matrix, without squaring its condition.
        upper: Any = np.linalg.qr(np.linalg.cholesky(spreads).mT @ self.whitening, mode="r")
        lower = upper.mT * np.sign(np.diagonal(upper, axis1=1, axis2=2))[:, None]
        arrays = means @ self.whitening, pack_triangles(lower), np.log(weights)
        return KernelSet("full", *arrays, np.full(len(weights), -1))


@dataclass(frozen=True)
class SharedKernels:
    """The classical estimate, which is hard to beat on a smooth density of very few columns."""

    rows: Training
    whole: RegionKernels
    engine: Engine

    def __call__(self, shift: float, shrinkage: float) -> KernelSet:
        factor = self.rows.effective_count ** (-1 / (self.rows.dims + 4)) / 1.5
        widths = np.repeat(factor * self.whole(0, shrinkage).widths[:], len(self.rows), axis=0)
        return self.rows.kernels("full", self.engine.put(widths), self.engine)


def region_kernels(rows: Training, count: int, whitening: Array) -> RegionKernels:
    """At most `count` regions of rows that are in memory, in random order, and not yet whitened."""
    x, weights = rows.x[:], rows.weights
    worth = independent_count(rows) / len(x)
    if count == 1 or len(x) < 4 * LEAST_ROWS * count:
        return RegionKernels([_Region.of(x, weights, worth, REFITS)], whitening)
    labels = _k_means(x @ whitening, count)
    # A row always suits the matrix that it helped to make, so each half judges the other.
    second = (np.arange(len(x)) if rows.groups is None else rows.groups) % 2 == 1
    for turn in range(REASSIGNMENTS if 0.25 < second.mean() < 0.75 else 0):
        judged = second == turn % 2
        regions = _regions(x[~judged], weights[~judged], labels[~judged], worth, 0)
        judged_x = x[judged]
        fits = [partial(region.log_density, judged_x) for region in regions.values()]
        labels[judged] = np.array(list(regions))[np.argmax(Threads().run("judge", fits), axis=0)]
    return RegionKernels(list(_regions(x, weights, labels, worth, 1).values()), whitening)


def _regions(
    x: Array, weights: Array, labels: Array, worth: float, refits: int
) -> dict[int, _Region]:
    def fit(label: int) -> _Region:
        return _Region.of(x[labels == label], weights[labels == label], worth, refits)

    used = np.flatnonzero(np.bincount(labels) >= LEAST_ROWS).tolist()
    return dict(zip(used, Threads().run("fit", [partial(fit, n) for n in used]), strict=True))


def _k_means(x: Array, count: int) -> Array:
    centres = x[:count]
    for _ in range(12):
        labels = (x @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)
        members = labels == np.unique(labels)[:, None]
        centres = members @ x / members.sum(axis=1, keepdims=True)
    return labels
