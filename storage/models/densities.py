"""One class's density as a Zarr group, with a group of arrays for each set of kernels."""

import itertools
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.blocks.executor import worker_memory_limit
from kde_tasks.blocks.rows import TILE_ROWS, cut
from kde_tasks.model import Density, KernelSet, Model, Precision, Product, Transform
from storage.arrays import METADATA, ZarrRows, read_attributes, save_array, save_group
from storage.location import Location

_ARRAYS = {
    "centres": "centre",
    "widths": "width",
    "log_weights": "log_weight",
    "sources": "training_row",
}
_TRANSFORM_AXES = {
    "offset": ["coordinate"],
    "scale": ["coordinate"],
    "matrix": ["coordinate", "axis"],
}
_WIDTH_AXES = {
    "spherical": ("one",),
    "diagonal": ("axis",),
    "full": ("entry",),
    "low-rank": ("vector", "axis"),
}


def resident_bytes() -> int:
    """How much of a model a process holds at once. Scoring takes a few times as much."""
    return (worker_memory_limit() or 3 * 2**30) // 16


def has_density(location: Location) -> bool:
    return (location / METADATA).exists()


def save_density(location: Location, density: Density, source_rows: Rows) -> None:
    """`source_rows` gives each training row's place in the user's files."""
    factors = factors_of(density)
    transform = {name: getattr(factors[0].transform, name) for name in _TRANSFORM_AXES}
    transform = {name: array for name, array in transform.items() if array is not None}
    for name, array in transform.items():
        save_array(location / name, array, _TRANSFORM_AXES[name])
    for name, values in factors[0].per_row.items():
        save_array(location / name, values, ["row"])
    if any(_has_sources(kernels) for kernels in factors[0].sets):
        save_array(location / "source_row", source_rows, ["row"])
    numbers = itertools.count()
    attributes = {
        "factors": [
            [_save_set(location, f"set-{next(numbers)}", kernels) for kernels in factor.sets]
            for factor in factors
        ],
        "log_normaliser": density.log_normaliser if isinstance(density, Product) else None,
        "transform": list(transform),
        "per_row": list(factors[0].per_row),
        "tuned": _plain(density.tuned),
    }
    save_group(location, attributes)


def open_density(location: Location) -> Density:
    """Its kernels stay in the store, and scoring reads a piece of them at a time."""
    found = read_attributes(location)
    transform, per_row = (
        {name: ZarrRows.open(location / name)[:] for name in found[key]}
        for key in ("transform", "per_row")
    )
    factors = tuple(
        _InStore(
            Transform(**transform),
            tuple(_open_set(location, **kernels) for kernels in sets),
            found["tuned"],
            per_row,
        )
        for sets in found["factors"]
    )
    if found["log_normaliser"] is None:
        return factors[0]
    return Product(factors, found["log_normaliser"], found["tuned"])


def source_rows(location: Location, training_rows: Array) -> Array:
    """Where in the user's files these rows were. −1, which stands for no row, stays."""
    if training_rows.max() < 0:
        return training_rows
    return np.append(ZarrRows.open(location / "source_row")[:], -1)[training_rows]


def in_memory(density: Density) -> Density:
    factors = tuple(
        Model(it.transform, tuple(_read(kernels) for kernels in it.sets), it.tuned, it.per_row)
        for it in factors_of(density)
    )
    return replace(density, factors=factors) if isinstance(density, Product) else factors[0]


def factors_of(density: Density) -> tuple[Model, ...]:
    return density.factors if isinstance(density, Product) else (density,)


def bytes_of(kernels: KernelSet) -> int:
    arrays = (getattr(kernels, name) for name in _ARRAYS)
    return sum(math.prod(array.shape) * array.dtype.itemsize for array in arrays)


@dataclass(frozen=True)
class _InStore(Model):
    def log_density(
        self,
        x: Rows,
        engine: Engine,
        precision: Precision = "single",
        leave_out: Array | None = None,
    ) -> Array:
        assert leave_out is None
        total = np.full(x.shape[0], -np.inf)
        for sets in self._pieces(resident_bytes() // 2):
            total = np.logaddexp(
                total, Model(self.transform, sets).log_density(x, engine, precision)
            )
        return total

    def _pieces(self, limit: int) -> Iterator[tuple[KernelSet, ...]]:
        if sum(map(bytes_of, self.sets)) <= limit:
            yield tuple(map(_read, self.sets))
            return
        for kernels in self.sets:
            tiles = max(1, limit * len(kernels) // bytes_of(kernels) // TILE_ROWS)
            yield from ((_read(kernels, rows),) for rows in cut(len(kernels), tiles * TILE_ROWS))


def _save_set(location: Location, name: str, kernels: KernelSet) -> dict[str, Any]:
    axes = {"centres": ("axis",), "widths": _WIDTH_AXES[kernels.shape]}
    for field, array in _ARRAYS.items():
        dimensions = ("kernel", *axes.get(field, ()))
        save_array(location / name / array, getattr(kernels, field), dimensions)
    tail = float(kernels.tail) if math.isfinite(kernels.tail) else None
    traits = {"shape": kernels.shape, "tail": tail, "scale": float(kernels.scale)}
    save_group(location / name, traits)
    return {"name": name, **traits}


def _open_set(
    location: Location, name: str, shape: Any, tail: float | None, scale: float
) -> KernelSet:
    arrays = {field: ZarrRows.open(location / name / array) for field, array in _ARRAYS.items()}
    return KernelSet(shape, **arrays, tail=math.inf if tail is None else tail, scale=scale)


def _read(kernels: KernelSet, rows: slice = slice(None)) -> KernelSet:
    return replace(kernels, **{field: getattr(kernels, field)[rows] for field in _ARRAYS})


def _has_sources(kernels: KernelSet) -> bool:
    return bool(kernels.sources[:].max() >= 0)


def _plain(value: Any) -> Any:
    """As strict JSON has it: arrays become lists, and infinities text."""
    return json.loads(json.dumps(value, default=lambda array: array.tolist()), parse_constant=str)
