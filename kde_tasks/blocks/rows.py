"""Arrays that are read a range of rows at a time, wherever they rest."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

TILE_ROWS = 128
"""Blocks start at multiples of this, so that no cut splits a run of kernels."""

PIECE_BYTES = 2**25


class Rows(Protocol):
    """A NumPy array, or the address of a stored one that pickles small and reads on demand."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


@dataclass(frozen=True)
class DerivedRows:
    """Rows that a block function makes whenever they are read."""

    function: Callable[..., Array]
    arguments: tuple[Any, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, rows: slice) -> Array:
        return self.function(slice(*rows.indices(self.shape[0])), *self.arguments)


def cut(count: int, size: int) -> list[slice]:
    """Consecutive ranges of `size` rows that cover `count` rows."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def pieces(*arrays: Rows) -> list[slice]:
    """Ranges in which a task can read these equally long arrays with bounded memory."""
    count = arrays[0].shape[0]
    if all(isinstance(array, np.ndarray) for array in arrays):
        return [slice(0, count)]
    row_bytes = sum(math.prod(array.shape[1:]) * array.dtype.itemsize for array in arrays)
    # A power of two, like the blocks of a large stage, so that each is read once.
    return cut(count, 2 ** max(0, int(math.log2(PIECE_BYTES / max(row_bytes, 1)))))


def take(rows: Rows, index: Array) -> Array:
    """The rows at `index`, in that order, reading only the pieces that hold some."""
    if hasattr(rows, "take"):
        return rows.take(index, axis=0)
    taken = np.empty((len(index), *rows.shape[1:]), rows.dtype)
    for places, piece in _wanted_pieces(rows, index):
        taken[places] = rows[piece][index[places] - piece.start]
    return taken


def _wanted_pieces(rows: Rows, index: Array) -> Iterator[tuple[Array, slice]]:
    order = np.argsort(index, kind="stable")
    ascending = index[order]
    for piece in pieces(rows):
        first, last = np.searchsorted(ascending, (piece.start, piece.stop))
        if first < last:
            yield order[first:last], slice(int(ascending[first]), int(ascending[last - 1]) + 1)
