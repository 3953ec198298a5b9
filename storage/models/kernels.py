"""A model's kernels as records, in the units of its space: the data's columns, or components."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from kde_tasks.blocks import Array, take
from kde_tasks.blocks.executor import one_blas_thread
from kde_tasks.blocks.rows import cut
from kde_tasks.derived.kernels import lower_factors
from kde_tasks.model import KernelSet, Model, Product
from kde_tasks.prepare import Basis
from storage.models.densities import factors_of, source_rows
from storage.models.model import ModelClass, StoredModel
from storage.tables.cells import from_numpy
from storage.tables.names import distinct_names

WIDEST_TRIANGLE = 100
"""With more axes, a column for each entry of H would make files of many gigabytes."""
BATCH_VALUES = 2**21


def kernel_records(model: StoredModel) -> Iterator[pa.RecordBatch]:
    """By class, set and source row."""
    form = _Form.of(model)
    for member, density in zip(model.members, model.stored, strict=True):
        sets = [(n, it, s) for n, it in enumerate(factors_of(density)) for s in it.sets]
        for number, (step, factor, kernels) in enumerate(sets):
            training = kernels.sources[:]
            order = np.argsort(training, kind="stable")
            sources = source_rows(model.location / member.group, training)
            values = max(len(form.names), math.prod(kernels.widths.shape[1:]))
            values = kernels.dims**2 if form.is_triangle or kernels.shape == "full" else values
            for part in cut(len(order), max(1, BATCH_VALUES // values)):
                index = order[part]
                columns = {
                    "source_row": pa.array(sources[index], mask=sources[index] < 0),
                    "class": pa.repeat(member.label, len(index)),
                    "set": pa.repeat(number, len(index)),
                }
                if isinstance(density, Product):
                    columns["step"] = pa.repeat(step + 1, len(index))
                columns["weight"] = from_numpy(np.exp(take(kernels.log_weights, index)))
                columns["tail"] = pa.repeat(float(kernels.tail), len(index))
                for name, found in factor.per_row.items():
                    columns[name] = pa.array(found[training[index]], mask=training[index] < 0)
                with one_blas_thread():
                    geometry = form.columns(member, factor, kernels, index)
                names = distinct_names([*columns, *form.names])
                yield pa.RecordBatch.from_arrays([*columns.values(), *geometry], names)


def has_whole_bandwidths(model: StoredModel) -> bool:
    """Whether the records hold all of each H, and not only its width along each axis."""
    form = _Form.of(model)
    return form.is_diagonal or form.is_triangle


@dataclass(frozen=True)
class _Form:
    """The columns that hold centres and bandwidths, which are the same for every class."""

    axes: list[str]
    kept: Array
    """The axes' numbers among the data's columns, or among the components."""
    is_diagonal: bool

    @classmethod
    def of(cls, model: StoredModel) -> _Form:
        kept = np.unique(np.concatenate([_axes_of(member.basis) for member in model.members]))
        components = model.members[0].basis.has_components
        axes = [f"pc{axis + 1}" if components else model.columns[axis] for axis in kept]
        factors = [factor for density in model.stored for factor in factors_of(density)]
        diagonal = all(_along_axes(it, kernels) for it in factors for kernels in it.sets)
        return cls(axes, kept, diagonal)

    @property
    def is_triangle(self) -> bool:
        return not self.is_diagonal and len(self.axes) <= WIDEST_TRIANGLE

    @cached_property
    def names(self) -> list[str]:
        names = [f"centre_{axis}" for axis in self.axes]
        if self.is_triangle:
            entries = zip(*np.tril_indices(len(self.axes)), strict=True)
            return names + [f"h_{self.axes[row]}_{self.axes[column]}" for row, column in entries]
        return names + [f"{'h' if self.is_diagonal else 'width'}_{axis}" for axis in self.axes]

    def columns(
        self, member: ModelClass, factor: Model, kernels: KernelSet, index: Array
    ) -> list[pa.Array]:
        basis = member.basis
        own = None if basis.has_components else basis.transform
        units = np.ones(basis.dims) if own is None else own.scale
        places = np.searchsorted(self.kept, _axes_of(basis))
        centres = factor.transform.invert(take(kernels.centres, index))
        columns = self._spread(centres if own is None else own.invert(centres), places)
        if self.is_triangle:
            lower = lower_factors(kernels, index, factor.transform.back * units)
            rows, across = np.tril_indices(basis.dims)
            entries = places[rows] * (places[rows] + 1) // 2 + places[across]
            return columns + _columns(lower[:, rows, across], entries, _triangle(len(self.axes)))
        return columns + self._spread(_axis_widths(factor, kernels, index) * units, places)

    def _spread(self, values: Array, places: Array) -> list[pa.Array]:
        return _columns(values, places, len(self.axes))


def _axis_widths(factor: Model, kernels: KernelSet, index: Array) -> Array:
    """The roots of the diagonal of HHᵀ, without forming a low-rank kernel's whole H."""
    back = factor.transform.back
    if kernels.shape == "full":
        return np.linalg.norm(back.T @ kernels.factors(index), axis=2)
    widths = take(kernels.widths, index) * np.float64(math.sqrt(kernels.scale))
    if kernels.shape != "low-rank":
        widths = np.broadcast_to(widths, (len(index), kernels.dims))[:, None]
    vectors = (widths[:, 1:].reshape(-1, kernels.dims) @ back).reshape(widths[:, 1:].shape)
    return np.sqrt(widths[:, 0] ** 2 @ back**2 + (vectors**2).sum(axis=1))


def _columns(values: Array, places: Array, count: int) -> list[pa.Array]:
    """An axis that this class's own basis leaves out is empty."""
    columns = [pa.nulls(len(values), pa.float64())] * count
    for place, column in zip(places, np.ascontiguousarray(values.T), strict=True):
        columns[place] = from_numpy(column)
    return columns


def _along_axes(factor: Model, kernels: KernelSet) -> bool:
    return factor.transform.matrix is None and kernels.shape in ("spherical", "diagonal")


def _axes_of(basis: Basis) -> Array:
    return np.arange(basis.dims) if basis.has_components else basis.kept


def _triangle(side: int) -> int:
    return side * (side + 1) // 2
