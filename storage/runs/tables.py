"""The tables that a run can have, and their Parquet form."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from storage.location import Location

Record = dict[str, Any]

KEY = "key"
"""A digest of all that decides a row's numbers, by which later runs reuse it."""
POSITION = "position"
"""The row's place in its run, since rows are saved in the order in which they finish."""

_TEXT, _COUNT, _NUMBER = pa.string(), pa.int64(), pa.float64()
_SOURCE = {"run": _TEXT, "dataset": _TEXT}
_SIZES = {"space": _TEXT, "dims": _COUNT, "samples": _COUNT, "repeat": _COUNT}
_COST = {"seconds": _NUMBER, "reused": pa.bool_()}
_OUTCOME = {"status": _TEXT, "message": _TEXT}

COLUMNS: dict[str, dict[str, pa.DataType]] = {
    "results": {
        **_SOURCE,
        **dict.fromkeys(["class", "method", "protocol"], _TEXT),
        **_SIZES,
        **dict.fromkeys(["entropy", "stderr"], _NUMBER),
        **_COST,
        **_OUTCOME,
    },
    "divergences": {
        **_SOURCE,
        **dict.fromkeys(["class", "other", "method"], _TEXT),
        **_SIZES,
        **dict.fromkeys(["cross_entropy", "cross_entropy_stderr"], _NUMBER),
        **dict.fromkeys(["divergence", "divergence_stderr"], _NUMBER),
        **_OUTCOME,
    },
    "information": {
        **_SOURCE,
        "method": _TEXT,
        **_SIZES,
        "classes": _COUNT,
        **dict.fromkeys(["mutual_information", "stderr"], _NUMBER),
        **_COST,
        **_OUTCOME,
    },
}


def digest(*parts: Any) -> str:
    """A key for these JSON values."""
    return hashlib.blake2b(json.dumps(parts, sort_keys=True).encode(), digest_size=16).hexdigest()


def to_table(name: str, records: Sequence[Mapping[str, Any]]) -> pa.Table:
    """The table's own columns, and after them any others that the records have."""
    types = COLUMNS.get(name, {})
    columns = dict.fromkeys([*types, *(column for record in records for column in record)])
    return pa.table(
        {
            column: pa.array([record.get(column) for record in records], types.get(column))
            for column in columns
        }
    )


def joined(name: str, tables: Iterable[pa.Table]) -> pa.Table:
    empty = pa.Table.from_batches([], pa.schema(COLUMNS[name]))
    return pa.concat_tables([empty, *tables], promote_options="default")


def write_parquet(file: Location, table: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink)
    file.write(memoryview(sink.getvalue()).cast("B"))


def parquet(file: Location) -> pq.ParquetFile:
    return pq.ParquetFile(pa.py_buffer(file.read()))
