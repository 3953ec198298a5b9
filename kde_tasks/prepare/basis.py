"""The coordinates in which classes are compared: standardised columns, or their components."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.errors import InputError, NoEstimate
from kde_tasks.model.transform import Transform
from kde_tasks.prepare.dependence import TOLERANCE, dependent_columns
from kde_tasks.prepare.moments import Moments, moments


@dataclass(frozen=True)
class Basis:
    """A choice of columns, the steps of their noise, and a linear map of the chosen ones."""

    names: tuple[str, ...]
    steps: Array
    """For every column, its step or 0."""
    kept: Array
    transform: Transform | None
    """Of the kept columns. It has a matrix if it takes components; None leaves them as they are."""
    refill: Array
    """(1 + kept, left out): each left-out column's intercept, and its slopes on the kept ones."""

    @classmethod
    def as_given(cls, steps: Array) -> Basis:
        """All columns, in their own units."""
        count = len(steps)
        return cls(_names(None, count), steps, np.arange(count), None, np.empty((1 + count, 0)))

    @property
    def dims(self) -> int:
        return len(self.kept) if self.transform is None else self.transform.dims

    @property
    def has_components(self) -> bool:
        return self.transform is not None and self.transform.matrix is not None

    @property
    def changes_rows(self) -> bool:
        return self.transform is not None or len(self.kept) < len(self.names)

    @property
    def left_out(self) -> Array:
        return np.delete(np.arange(len(self.names)), self.kept)

    @property
    def constant(self) -> tuple[str, ...]:
        return tuple(self.names[j] for j in self.left_out[~self.refill[1:].any(axis=0)])

    @property
    def dependent(self) -> tuple[str, ...]:
        return tuple(self.names[j] for j in self.left_out[self.refill[1:].any(axis=0)])

    @property
    def space(self) -> str:
        """Entropies compare only within one space."""
        return f"pca{self.dims}-{self.digest[:8]}" if self.has_components else "original"

    @cached_property
    def digest(self) -> str:
        # Block sizes move the last digits of a sum, and must not make another space.
        text = json.dumps(self.to_json(), sort_keys=True)
        rounded = json.loads(text, parse_float=lambda number: f"{float(number):.9g}")
        return hashlib.sha256(json.dumps(rounded).encode()).hexdigest()

    @property
    def log_jacobian(self) -> float:
        """What a log-density of the coordinates gains to become one in `space`."""
        if self.transform is None or self.has_components:
            return 0.0
        return self.transform.log_jacobian

    @property
    def back(self) -> Array:
        """The matrix that takes steps in the coordinates to steps in all columns."""
        kept = np.eye(self.dims) if self.transform is None else self.transform.back
        return self._all_columns(kept, 0.0)

    def first(self, dims: int) -> Basis:
        """The basis of the leading components."""
        assert self.transform is not None and self.transform.matrix is not None
        if dims > self.dims:
            raise NoEstimate(f"the rows span only {self.dims} dimensions, not {dims}; lower --dims")
        matrix = np.ascontiguousarray(self.transform.matrix[:, :dims])
        return replace(self, transform=replace(self.transform, matrix=matrix))

    def describe(self, coordinate: int) -> str:
        if self.has_components:
            return f"component {coordinate + 1}"
        return f"column {self.names[self.kept[coordinate]]}"

    def apply(self, x: Array) -> Array:
        kept = x if len(self.kept) == x.shape[1] else x.take(self.kept, axis=1)
        return kept if self.transform is None else self.transform.apply(kept)

    def apply_rows(self, x: Rows, engine: Engine) -> Rows:
        if not self.changes_rows:
            return x
        return engine.map(_change_basis, x.shape[0], x, self, width=3 * x.shape[1])[0]

    def invert(self, y: Array) -> Array:
        """Coordinates as rows of all the original columns."""
        kept = y if self.transform is None else self.transform.invert(y)
        return self._all_columns(kept, self.refill[0])

    def to_json(self) -> dict[str, Any]:
        arrays = {"steps": self.steps, "kept": self.kept, "refill": self.refill}
        arrays |= vars(self.transform) if self.transform else {}
        lists = {name: array.tolist() for name, array in arrays.items() if array is not None}
        return {"names": list(self.names), **lists}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Basis:
        steps, kept, refill = (np.array(record[name]) for name in ("steps", "kept", "refill"))
        parts = [np.array(record[name]) for name in ("offset", "scale", "matrix") if name in record]
        return cls(
            tuple(record["names"]), steps, kept, Transform(*parts) if parts else None, refill
        )

    def _all_columns(self, kept: Array, intercepts: Array | float) -> Array:
        if len(self.kept) == len(self.names):
            return kept
        x = np.empty((len(kept), len(self.names)))
        x[:, self.kept] = kept
        x[:, self.left_out] = kept @ self.refill[1:] + intercepts
        return x


def column_basis(
    x: Rows, engine: Engine, *, names: Sequence[str] | None = None, steps: Array | None = None
) -> Basis:
    """Standardised columns, without those that are constant or linear functions of others."""
    spread = _checked(moments(x, engine, full=x.shape[0] > x.shape[1]), names)
    return _standardised(spread, dependent_columns(x, spread), names, steps)


def component_basis(
    x: Rows, engine: Engine, *, names: Sequence[str] | None = None, steps: Array | None = None
) -> Basis:
    """Every principal component of the standardised columns, not whitened."""
    spread = _checked(moments(x, engine), names)
    basis = _standardised(spread, np.empty(0, int), names, steps)
    assert basis.transform is not None
    scale = basis.transform.scale
    correlation = spread.covariance[np.ix_(basis.kept, basis.kept)] / scale / scale[:, None]
    # Noise adds to each column's own variance alone, and `scale` includes it.
    np.fill_diagonal(correlation, 1)
    variances, vectors = np.linalg.eigh(correlation)
    rank = min(int(np.sum(variances > TOLERANCE**2)), spread.count - 1)
    vectors = vectors[:, ::-1][:, :rank]
    # The first of a vector's large entries is positive: the very largest may be a tie.
    leading = (np.abs(vectors) > 0.5 * np.abs(vectors).max(axis=0)).argmax(axis=0)
    vectors = vectors * np.sign(vectors[leading, np.arange(rank)])
    return replace(basis, transform=replace(basis.transform, matrix=vectors))


def _checked(spread: Moments, names: Sequence[str] | None) -> Moments:
    for column in np.flatnonzero(~np.isfinite(spread.variance)):
        name = _names(names, len(spread.mean))[column]
        raise InputError(f"column {name} has values too large to square; rescale it or drop them")
    return spread


def _standardised(
    spread: Moments, dependent: Array, names: Sequence[str] | None, steps: Array | None
) -> Basis:
    count = len(spread.mean)
    steps = np.zeros(count) if steps is None else steps
    is_kept = spread.low < spread.high
    is_kept[dependent] = False
    kept = np.flatnonzero(is_kept)
    if not len(kept):
        raise NoEstimate("there is only 1 row" if spread.count == 1 else "all rows are identical")
    slopes = np.zeros((len(kept), count - len(kept)))
    if len(dependent):
        sizes = np.sqrt(spread.variance[kept])[:, None]
        scaled = spread.covariance[kept] / sizes
        fitted = np.linalg.solve(scaled[:, kept] / sizes.T, scaled[:, dependent]) / sizes
        slopes[:, np.searchsorted(np.flatnonzero(~is_kept), dependent)] = fitted
    refill = np.vstack([spread.mean[~is_kept] - spread.mean[kept] @ slopes, slopes])
    # The noise's variance is known, so the basis need not depend on a seed.
    scale = np.sqrt(spread.variance + steps**2 / 12)
    transform = Transform(spread.mean[kept], scale[kept])
    return Basis(_names(names, count), steps, kept, transform, refill)


def _names(names: Sequence[str] | None, count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count) if names is None else names))


def _change_basis(block: slice, x: Rows, basis: Basis) -> Array:
    return basis.apply(x[block])
