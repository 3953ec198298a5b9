"""Check what a Python caller passes, and turn it into the arrays that the cores take."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from sklearn.utils import check_array

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.errors import InputError
lazy from kde_tasks.dask_arrays import store_rows

PRECISIONS = ("single", "double")


def is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


def as_rows(data: Any, engine: Engine) -> Rows:
    """A table of any kind as finite float64 rows in the engine's workspace."""
    if is_dask(data):
        return store_rows(data, engine)
    return engine.put(as_array(data))


def as_array(data: Any, *, first_row: int | None = 0, min_rows: int = 1) -> Array:
    """Finite float64 rows, copied only if they aren't that already. A vector is one column."""
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    if not (type(data) is np.ndarray and data.dtype.kind in "fiub" and data.ndim and data.size):
        if hasattr(data, "select_dtypes"):
            _check_numeric(data)
        data = check_array(
            data,
            dtype=np.float64,
            ensure_all_finite=False,
            ensure_2d=False,
            ensure_min_samples=min_rows,
        )
    if data.ndim > 2:
        raise InputError(f"X must be a table of rows and columns, but has shape {data.shape}")
    x = np.ascontiguousarray(data[:, None] if data.ndim == 1 else data, np.float64)
    if not np.isfinite(x).all():
        row, column = np.argwhere(~np.isfinite(x))[0]
        place = "" if first_row is None else f"row {first_row + row}, "
        fault = "NaN" if np.isnan(x[row, column]) else "infinity"
        raise InputError(f"X contains {fault} in {place}column {column}; drop or fill such rows")
    return x


def _check_numeric(frame: Any) -> None:
    for name, column in frame.select_dtypes(exclude=["number", "bool"]).items():
        try:
            column.astype(np.float64)
        except TypeError, ValueError:
            raise InputError(f"column {name} of X is not numeric; drop it") from None


def column_names(data: Any) -> list[str] | None:
    return [str(name) for name in data.columns] if hasattr(data, "columns") else None


def as_weights(weights: Any, count: int, name: str = "sample_weight") -> Array | None:
    """Weights scaled to a largest of 1. Some may be 0."""
    if weights is None:
        return None
    weights = np.asarray(weights, np.float64)
    weights = _one_per_row(weights if weights.ndim else np.full(count, weights), count, name)
    faults = {"NaN": np.isnan(weights), "negative": weights < 0, "infinite": np.isinf(weights)}
    for fault, rows in faults.items():
        if rows.any():
            raise InputError(f"{name} is {fault} in row {rows.argmax()}")
    if not weights.any():
        raise InputError(f"{name} is all zero; at least one weight must be positive")
    return weights / weights.max()


def weighted_rows(weights: Array | None) -> Array | None:
    """The rows of positive weight, or None if that is all of them."""
    return None if weights is None or weights.all() else np.flatnonzero(weights)


def without_weightless(
    x: Rows, engine: Engine, weights: Array | None, *per_row: Any
) -> tuple[Any, ...]:
    """The rows, their weights and other arrays or Nones, without the rows of weight 0."""
    used = weighted_rows(weights)
    if used is None:
        return x, weights, *per_row
    arrays = (None if array is None else array[used] for array in (weights, *per_row))
    return engine.select(x, used), *arrays


def rows_by_class(numbers: Array, classes: int) -> list[Array]:
    ends = np.cumsum(np.bincount(numbers, minlength=classes))
    return np.split(np.argsort(numbers, kind="stable"), ends[:-1])


def as_labels(labels: Any, count: int, name: str) -> tuple[Array, Array]:
    """The distinct labels in order, and each row's number among them."""
    labels = _one_per_row(np.asarray(labels), count, name)
    if labels.dtype.kind in "iubUS":
        return np.unique(labels, return_inverse=True)
    numbers, distinct = pd.factorize(labels, sort=True)
    if numbers.min() < 0:
        raise InputError(f"{name} has no value in row {numbers.argmin()}")
    return distinct, numbers


def as_groups(groups: Any, count: int) -> Array | None:
    return None if groups is None else as_labels(groups, count, "groups")[1]


def as_seed(random_state: Any) -> int:
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state)
    return int(as_generator(random_state).integers(2**31))


def as_generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    return np.random.default_rng(random_state)


def check_precision(precision: Any) -> None:
    if precision not in PRECISIONS:
        raise InputError(f"unknown precision {precision!r}; choose single or double")


def column_numbers(columns: Any, names: Any, count: int) -> Array:
    """One column or several, each by name or by position, as distinct positions."""
    known = [] if names is None else list(names)
    numbers = []
    for column in [columns] if isinstance(columns, str | Integral) else columns:
        if isinstance(column, str) and column in known:
            numbers.append(known.index(column))
        elif isinstance(column, Integral) and -count <= int(column) < count:
            numbers.append(int(column) % count)
        else:
            choices = ", ".join(known) or f"0 to {count - 1}"
            raise InputError(f"there is no column {column!r}; the columns are {choices}")
    if not numbers or len(set(numbers)) < len(numbers):
        raise InputError("name at least one column, and each only once")
    return np.array(numbers)


def as_intervals(intervals: Any, names: Any, count: int, name: str) -> Array:
    """(count, 2) ends, from one (low, high) for all columns, a list of them, or a mapping."""
    columns = np.arange(count)
    if isinstance(intervals, Mapping):
        columns, intervals = column_numbers(intervals, names, count), list(intervals.values())
    elif np.iterable(intervals) and not any(np.iterable(end) for end in intervals):
        intervals = [intervals] * count
    ends = np.tile([-np.inf, np.inf], (count, 1))
    try:
        for column, pair in zip(columns, intervals, strict=True):
            low, high = (None, None) if pair is None else pair
            ends[column] = -np.inf if low is None else low, np.inf if high is None else high
    except TypeError, ValueError:
        raise InputError(
            f"{name} must be (low, high), a list of {count} such pairs, or a dict of them by column"
        ) from None
    if not (ends[:, 0] < ends[:, 1]).all():
        raise InputError(f"in {name}, each low end must be below its high end")
    return ends


def _one_per_row(values: Array, count: int, name: str) -> Array:
    if values.shape != (count,):
        raise InputError(f"{name} has shape {values.shape}, but there are {count} rows")
    return values
