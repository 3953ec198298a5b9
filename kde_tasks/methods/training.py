"""The rows that an estimator is fitted to."""

from dataclasses import dataclass, replace

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.errors import NoEstimate
from kde_tasks.model import KernelSet, Shape, Transform
from kde_tasks.pairs import spatial_order


@dataclass(frozen=True)
class Training:
    """Checked, finite rows. Only `x` may be too large for memory."""

    x: Rows
    """(n, d), float64."""
    weights: Array
    """(n,), positive, with a mean of 1."""
    groups: Array | None
    """(n,) integers. Rows that share one must never validate each other."""
    sources: Array
    """(n,), each row's number in the caller's input."""

    @classmethod
    def of(cls, x: Rows, weights: Array | None = None, groups: Array | None = None) -> Training:
        count = x.shape[0]
        weights = np.ones(count) if weights is None else weights / weights.mean()
        return cls(x, weights, groups, np.arange(count))

    def __len__(self) -> int:
        return self.x.shape[0]

    @property
    def dims(self) -> int:
        return self.x.shape[1]

    @property
    def effective_count(self) -> float:
        """How many equally weighted rows would say as much."""
        return float(len(self) ** 2 / (self.weights @ self.weights))

    def require_rows(self, least: int, method: str) -> None:
        if len(self) < least:
            raise NoEstimate(f"{method} needs at least {least} rows to fit, and has {len(self)}")

    def kernels(self, shape: Shape, widths: Rows, engine: Engine) -> KernelSet:
        """A Gaussian kernel at each row, with the row's weight."""
        log_weights = engine.put(np.log(self.weights / len(self)))
        return KernelSet(shape, self.x, widths, log_weights, engine.put(self.sources))

    def transformed(self, transform: Transform, engine: Engine) -> Training:
        return replace(self, x=transform.apply_rows(self.x, engine))

    def subset(self, index: Array, engine: Engine) -> Training:
        weights = self.weights[index]
        groups = None if self.groups is None else self.groups[index]
        return Training(
            engine.select(self.x, index), weights / weights.mean(), groups, self.sources[index]
        )

    def in_spatial_order(self, engine: Engine) -> Training:
        return self.subset(spatial_order(self.x, engine), engine)
