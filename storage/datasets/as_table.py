"""A stored dataset as a table again, with its rows in the order of its files."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

import numpy as np

from kde_tasks.blocks import take
from kde_tasks.blocks.rows import cut
from storage.datasets.dataset import Dataset
from storage.tables.cells import from_numpy
from storage.tables.labels import label_columns
from storage.tables.table import Block, Blocks, Table, block_rows, table_of


def as_table(dataset: Dataset) -> Table:
    """Its columns are `source_row`, the features and the label."""
    names = ["source_row", *dataset.columns, *dataset.label_columns]
    return table_of(dataset.name, names, _blocks_of(dataset))


def _blocks_of(dataset: Dataset) -> Blocks:
    sources = dataset.source_rows[:]
    order, ends = np.argsort(sources, kind="stable"), np.cumsum(dataset.counts)
    labels = label_columns(dataset.labels, len(dataset.label_columns))

    def block(rows: slice) -> Block:
        index = order[rows]
        classes = from_numpy(np.searchsorted(ends, index, side="right"))
        numbers = [sources[index], *np.ascontiguousarray(take(dataset.x, index).T)]
        columns = [*map(from_numpy, numbers), *(label.take(classes) for label in labels)]
        return Block.numbered(columns, rows.start + 1)

    def blocks(numeric: Collection[int]) -> Iterator[Callable[[], Block]]:
        # Each block reads a little of every class, so they are long.
        size = 4 * block_rows(len(dataset.columns))
        return (partial(block, rows) for rows in cut(dataset.count, size))

    return blocks
