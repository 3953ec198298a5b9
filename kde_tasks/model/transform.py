"""The linear map from a user's columns to the coordinates in which kernels lie."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.blocks.executor import one_blas_thread


@dataclass(frozen=True)
class Transform:
    """y = ((x − offset) / scale) @ matrix. A matrix of fewer columns than rows projects."""

    offset: Array
    scale: Array
    matrix: Array | None = None

    @classmethod
    def identity(cls, columns: int) -> Transform:
        return cls(np.zeros(columns), np.ones(columns))

    @property
    def dims(self) -> int:
        return len(self.scale) if self.matrix is None else self.matrix.shape[1]

    @cached_property
    def is_identity(self) -> bool:
        return self.matrix is None and not self.offset.any() and bool((self.scale == 1).all())

    @cached_property
    def log_jacobian(self) -> float:
        """What a log-density of y gains to become one of x. The matrix must be square."""
        volume = 0.0 if self.matrix is None else np.linalg.slogdet(self.matrix)[1]
        return float(volume - np.log(self.scale).sum())

    @property
    def back(self) -> Array:
        """The matrix that takes steps in y to steps in x: Δx = Δy @ back."""
        if self.matrix is None:
            return np.diag(self.scale)
        return np.linalg.pinv(self.matrix) * self.scale

    def apply(self, x: Array) -> Array:
        scaled = (x - self.offset) / self.scale
        return scaled if self.matrix is None else scaled @ self.matrix

    def apply_rows(self, x: Rows, engine: Engine) -> Rows:
        if self.is_identity:
            return x
        count, columns = x.shape
        return engine.map(_transform, count, self, x, width=3 * columns)[0]

    def invert(self, y: Array) -> Array:
        return (y * self.scale if self.matrix is None else y @ self.back) + self.offset


def _transform(block: slice, transform: Transform, x: Rows) -> Array:
    with one_blas_thread():
        return transform.apply(x[block])
