"""One class's density as a Zarr group, with a group of arrays for each set of kernels."""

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
    factors, count = [], 0
    for factor in factors_of(density):
        sets = []
        for kernels in factor.sets:
            sets.append(_save_set(location, f"set-{count}", kernels))
            count += 1
        for name, values in factor.per_row.items():
            save_array(location / name, values, ["row"])
        parts = vars(factor.transform)
        transform = {name: parts[name] for name in ("offset", "scale", "matrix")}
        factors.append({"transform": transform, "sets": sets, "per_row": list(factor.per_row)})
    if any(_has_sources(kernels) for kernels in factors_of(density)[0].sets):
        save_array(location / "source_row", source_rows, ["row"])
    attributes = {
        "factors": factors,
        "log_normaliser": density.log_normaliser if isinstance(density, Product) else None,
        "tuned": density.tuned,
    }
    save_group(location, _plain(attributes))


def open_density(location: Location) -> Density:
    """Its kernels stay in the store, and scoring reads a piece of them at a time."""
    found = read_attributes(location)
    factors = tuple(
        _InStore(
            Transform(**{k: np.array(v) for k, v in factor["transform"].items() if v is not None}),
            tuple(_open_set(location, **kernels) for kernels in factor["sets"]),
            found["tuned"],
            {name: ZarrRows.open(location / name)[:] for name in factor["per_row"]},
        )
        for factor in found["factors"]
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
