"""Parquet files. A column of equally long lists, such as embeddings, becomes many columns."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from kde_tasks.errors import InputError
from storage.tables.table import Block, NoRows, Table, block_rows, check_width

SMALL_ROWS, SMALL_BYTES = 2**14, 2**22


def open_parquet(path: Path, origin: str) -> Table:
    with _opened(path, origin) as file:
        check_width(len(file.schema_arrow), origin)
        count = file.metadata.num_rows
        is_small = count <= SMALL_ROWS and path.stat().st_size <= SMALL_BYTES
        head = next(file.iter_batches(SMALL_ROWS if is_small else 1000, use_threads=False), None)
    if head is None:
        raise NoRows(f"{origin} has no rows.")
    lengths = [_list_length(column) for column in head.columns]
    names = [
        f"{name}_{place}" if length else name
        for name, length in zip(head.schema.names, lengths, strict=True)
        for place in range(length or 1)
    ]
    check_width(len(names), origin)

    def flat(batch: pa.RecordBatch, first: int) -> Block:
        columns = []
        for name, column, length in zip(batch.schema.names, batch.columns, lengths, strict=True):
            if not length:
                columns.append(column)
            elif set(pc.list_value_length(column).unique().to_pylist()) <= {length, None}:
                columns += [pc.list_element(column, place) for place in range(length)]
            else:
                raise InputError(f"{origin}: the lists in column {name!r} differ in length.")
        return Block.numbered(columns, first)

    start = flat(head, 1)

    def blocks(numeric: Collection[int]) -> Iterator[Callable[[], Block]]:
        if len(head) == count:  # A folder may have thousands of such small files.
            yield lambda: start
            return
        first = 1
        with _opened(path, origin) as file:
            for batch in file.iter_batches(block_rows(len(names)), use_threads=False):
                yield partial(flat, batch, first)
                first += batch.num_rows

    return Table(origin, names, [column[:1000] for column in start.columns], blocks)


@contextmanager
def _opened(path: Path, origin: str) -> Iterator[ParquetFile]:
    try:
        # Buffered, so that memory does not depend on the size of the file's row groups.
        with ParquetFile(
            path, buffer_size=2**16, pre_buffer=False, page_checksum_verification=True
        ) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise InputError(f"{origin} is truncated or damaged, or is not a Parquet file.") from None


def _list_length(column: pa.Array) -> int:
    """The length of a column's lists of numbers, or 0 if it has none or they vary."""
    inner = getattr(column.type, "value_type", None)
    if inner is None or pa.types.is_dictionary(column.type):
        return 0
    if not (pa.types.is_floating(inner) or pa.types.is_integer(inner)):
        return 0
    lengths = pc.list_value_length(column).drop_null().unique().to_pylist()
    return lengths[0] if len(lengths) == 1 else 0
