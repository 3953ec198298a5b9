"""One class's rows as estimators take them: chosen, noisy, in a basis and sorted into units."""

from dataclasses import dataclass

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows, take
from kde_tasks.errors import NoEstimate
from kde_tasks.methods.training import Training
from kde_tasks.prepare.basis import Basis
from kde_tasks.prepare.noise import with_noise
from kde_tasks.prepare.units import hash_rows, units_of


@dataclass(frozen=True)
class Prepared:
    x: Rows
    weights: Array | None
    units: Array | None

    def __len__(self) -> int:
        return self.x.shape[0]

    def subset(self, index: Array, engine: Engine) -> Prepared:
        weights = None if self.weights is None else self.weights[index]
        units = None if self.units is None else self.units[index]
        return Prepared(_chosen(self.x, index, engine), weights, units)

    def training(self) -> Training:
        # Within a single unit, rows can only validate each other.
        several = self.units is not None and self.units.min() < self.units.max()
        return Training.of(self.x, self.weights, self.units if several else None)


def prepare(
    x: Rows,
    basis: Basis,
    engine: Engine,
    *,
    noise_seed: int | None,
    weights: Array | None = None,
    groups: Rows | None = None,
    index: Array | None = None,
) -> Prepared:
    """The rows of `x` at `index`. A row's noise depends on the seed and its place in `x` alone."""
    if index is not None:
        x = _chosen(x, index, engine)
        weights = None if weights is None else weights[index]
        groups = None if groups is None else take(groups, index)
    count, columns = x.shape
    if count < 2:
        raise NoEstimate(f"there {'is only 1 row' if count else 'are no rows'}")
    hashes = hash_rows(x, engine)
    if hashes.min() == hashes.max():
        raise NoEstimate("all rows are identical")
    units = units_of(hashes, None if groups is None else groups[:])
    del hashes
    if noise_seed is not None and basis.steps.any():
        numbers = None if index is None else engine.put(index)
        x = engine.map(_prepare, count, x, numbers, basis, noise_seed, width=4 * columns)[0]
    else:
        x = basis.apply_rows(x, engine)
    return Prepared(x, weights, units)


@dataclass(frozen=True)
class _Chosen:
    """Some stored rows, read on demand, so that a fold costs no second copy in the store."""

    rows: Rows
    index: Rows

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.index.shape[0], *self.rows.shape[1:])

    @property
    def dtype(self) -> np.dtype:
        return self.rows.dtype

    def __getitem__(self, rows: slice) -> Array:
        return take(self.rows, self.index[rows])


def _chosen(x: Rows, index: Array, engine: Engine) -> Rows:
    # A view pays only while its rows stay in order and are a good share of what must be read.
    dense = 2 * len(index) > x.shape[0] and bool((index[1:] > index[:-1]).all())
    if dense and engine.workspace.durable:
        return _Chosen(x, engine.put(index))
    return engine.select(x, index)


def _prepare(block: slice, x: Rows, numbers: Rows | None, basis: Basis, seed: int) -> Array:
    places = np.arange(block.start, block.stop) if numbers is None else numbers[block]
    return basis.apply(with_noise(x[block], places, basis.steps, seed))
