"""Rows with lists of their nearest neighbours, and reading what belongs to those neighbours."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows, take
from kde_tasks.blocks.rows import cut
from kde_tasks.methods.training import Training
from kde_tasks.pairs import nearest

GATHERED_BYTES = 2**26


@dataclass(frozen=True)
class Graph:
    rows: Training
    neighbours: Rows
    """(n, k), nearest first. A row that has too few lists itself in their place."""

    @classmethod
    def of(cls, rows: Training, length: int, engine: Engine) -> Graph:
        length = min(length, len(rows) - 1)
        return cls(rows, nearest(rows.x, rows.x, length, engine, leave_self=True))

    def among(self, kept: Array, length: int, engine: Engine) -> Graph:
        """The graph of the rows at `kept`, with at most `length` neighbours each.

        Rows of a row's own group go last: they are nearer to it than new data will be.
        """
        whole = len(kept) == len(self.rows)
        if whole and self.rows.groups is None:
            return self
        numbers = np.full(len(self.rows), -1, np.int32)
        numbers[kept] = np.arange(len(kept))
        groups = None if self.rows.groups is None else engine.put(self.rows.groups)
        arguments = self.neighbours, engine.put(kept), engine.put(numbers), groups
        length, listed = min(length, len(kept) - 1), self.neighbours.shape[1]
        (lists,) = engine.map(
            _lists_among, len(kept), *arguments, length, width=3 * listed, cost=100 * listed
        )
        return Graph(self.rows if whole else self.rows.subset(kept, engine), lists)


def _lists_among(
    block: slice, neighbours: Rows, kept: Rows, numbers: Rows, groups: Rows | None, length: int
) -> Array:
    rows = kept[block]
    lists = take(neighbours, rows)
    renumbered = numbers[:].take(lists)
    ranks = (renumbered < 0).view(np.uint8) * np.uint8(2)
    if groups is not None:
        labels = groups[:]
        ranks |= labels.take(lists) == labels[rows, None]
    order = np.argsort(ranks, axis=1, kind="stable")[:, :length]
    lists = np.take_along_axis(renumbered, order, axis=1)
    return np.where(lists < 0, np.arange(block.start, block.stop, dtype=np.int32)[:, None], lists)


def _distinct(lists: Array) -> tuple[Array, Array]:
    """`np.unique(lists, return_inverse=True)`, without sorting."""
    low = lists.min()
    offsets = lists - low
    seen = np.zeros(offsets.max() + 1, bool)
    seen[offsets] = True
    return np.flatnonzero(seen) + low, (np.cumsum(seen, dtype=np.int32) - 1).take(offsets)


def gathered(lists: Array, *arrays: Rows) -> Iterator[tuple[slice, Array, list[Array]]]:
    """Ranges of `lists`, each renumbered into copies of the arrays that fit in memory."""
    if all(isinstance(array, np.ndarray) for array in arrays):
        yield slice(None), np.ascontiguousarray(lists), [array[:] for array in arrays]
        return
    row_bytes = sum(np.prod(array.shape[1:]) * array.dtype.itemsize for array in arrays)
    waiting = [slice(0, len(lists))]
    while waiting:
        part = waiting.pop()
        wanted, renumbered = _distinct(lists[part])
        size = part.stop - part.start
        if len(wanted) * row_bytes > GATHERED_BYTES and size > 1:
            halves = cut(size, -(-size // 2))
            waiting += [slice(part.start + half.start, part.start + half.stop) for half in halves]
        else:
            yield part, renumbered, [take(array, wanted) for array in arrays]
