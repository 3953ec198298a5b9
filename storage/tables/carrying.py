"""Read rows that are to be scored, and carry all their columns through to the output.

The whole input is checked first, so that a slip in its last row costs no scoring and every
column's type is known before a row is written. Meanwhile the rows wait in a temporary file.
"""

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kde_tasks.blocks import Array
from kde_tasks.errors import InputError
from storage.tables.cells import Kind, as_matrix, as_numbers, as_text, decoded, from_numpy, is_text
from storage.tables.formats import open_table
from storage.tables.labels import WHOLE_NUMBER
from storage.tables.layout import Layout, column_kinds, renaming_notices
from storage.tables.names import find_columns, is_made_up, loosely
from storage.tables.notation import MISSING
from storage.tables.options import ReadOptions
from storage.tables.records import Cleaner
from storage.tables.sources import Listing, list_sources
from storage.tables.table import Block, NoRows, Table, few

MEMORY_BYTES = 2**26
# Not 007, +4412 or 1e5, which may be codes.
_FRACTION = rf"({WHOLE_NUMBER}|-?(0|[1-9][0-9]*)?MARK[0-9]+)([eE][-+][0-9]+)?"


@dataclass(frozen=True)
class Carried:
    schema: pa.Schema
    count: int
    features: list[str]
    """The input's names for the wanted columns."""
    nameless: set[str]
    """The columns that the input's header leaves without a name."""
    notices: list[str]
    batches: Callable[[], Iterator[pa.RecordBatch]]

    def values(self, batch: pa.RecordBatch) -> Array:
        """(rows, features), with NaN for gaps."""
        return as_matrix([as_numbers(batch[name], None)[0] for name in self.features])


@contextmanager
def carry(
    source: str | Table,
    options: ReadOptions,
    features: Sequence[str],
    labels: Sequence[str],
    typed: bool,
) -> Iterator[Carried]:
    """With `typed`, a text file's other columns become numbers where that loses nothing."""
    with tempfile.SpooledTemporaryFile(MEMORY_BYTES) as file:
        carrier = _Carrier(file, options, features, labels, typed)
        if isinstance(source, Table):
            carrier.add(source)
        else:
            carrier.add_files(list_sources([source]))
        if not carrier.count:
            raise InputError("There are no rows" + " that meet --where" * bool(options.where) + ".")
        yield carrier.carried()


class _Carrier:
    def __init__(
        self,
        file: IO[bytes],
        options: ReadOptions,
        features: Sequence[str],
        labels: Sequence[str],
        typed: bool,
    ) -> None:
        self._file, self._options, self._typed = file, options, typed
        self._wanted, self._labels = features, {loosely(name) for name in labels}
        self._types: dict[str, set[pa.DataType]] = {}
        self._nameless: set[str] = set()
        self._blocks: list[tuple[int, str | None]] = []
        self._features: list[str] = []
        self._notices: list[str] = []
        self.count = 0

    def add_files(self, listing: Listing) -> None:
        self._notices += listing.notices
        for source in listing.files:
            try:
                with open_table(source, self._options) as table:
                    self.add(table)
            except NoRows as error:
                if len(listing.files) == 1:
                    raise
                self._notices.append(str(error))

    def add(self, table: Table) -> None:
        kinds, names = column_kinds(table), table.names
        dropped = find_columns(self._options.drop, names, table.origin)
        features = self._find_features(table, [n for n in names if n not in dropped], kinds)
        for name in set(dropped) & set(features):
            raise InputError(f"The model needs the column {name!r}, so --drop cannot take it.")
        self._features = self._features or features
        renamed = dict(zip(features, self._features, strict=True))
        kinds |= dict.fromkeys(features, "number")
        labels = [name for name in names if loosely(name) in self._labels]
        cleaner = Cleaner(table, Layout(kinds, features, labels), self._options)
        places = {name: place for place, name in enumerate(features)}
        if any(table.written_names):
            written = zip(names, table.written_names, strict=True)
            self._nameless |= {name for name, own in written if not own and name not in places}

        def checked(block: Block) -> tuple[pa.Buffer, dict[str, pa.DataType], int]:
            met = cleaner.meets(block)
            x = cleaner.features(block, met)
            columns, types = {}, {}
            for name, column in zip(names, block.columns, strict=True):
                own = renamed.get(name, name)
                if name in places and is_text(decoded(column)):
                    column = pa.array(x[:, places[name]], from_pandas=True)
                if name not in dropped:
                    columns[own] = column
                    types[own] = self._type_of(column, table, name in labels)
            batch = pa.record_batch(columns)
            batch = batch if met.all() else batch.take(from_numpy(np.flatnonzero(met)))
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as writer:
                writer.write_batch(batch)
            return sink.getvalue(), types, batch.num_rows

        for content, types, count in table.map(checked, cleaner.feature_places):
            for name, kind in types.items():
                self._types.setdefault(name, set()).add(kind)
            self._blocks.append((self._file.write(content), table.decimal))
            self.count += count
        self._notices += table.notices + renaming_notices(table)

    def carried(self) -> Carried:
        schema = self._schema()
        batches = partial(self._batches, schema)
        return Carried(
            schema, self.count, self._features, self._nameless, few(self._notices), batches
        )

    def _schema(self) -> pa.Schema:
        """Without the column that a delimiter at the end of each line seems to make."""
        types = {name: _common_type(types) for name, types in self._types.items()}
        return pa.schema(
            (name, pa.string() if kind == pa.null() else kind)
            for name, kind in types.items()
            if kind != pa.null() or name not in self._nameless
        )

    def _batches(self, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        self._file.seek(0)
        for size, decimal in self._blocks:
            batch = pa.ipc.open_stream(self._file.read(size)).read_next_batch()
            present = set(batch.schema.names)
            columns = [
                _converted(batch[field.name], field.type, decimal)
                if field.name in present
                else pa.nulls(batch.num_rows, field.type)
                for field in schema
            ]
            yield pa.RecordBatch.from_arrays(columns, schema=schema)

    def _find_features(self, table: Table, names: list[str], kinds: dict[str, Kind]) -> list[str]:
        """By name, or by position if only the model has names and the count leaves no doubt."""
        numeric = [name for name in names if kinds[name] == "number"]
        if (
            len(numeric) == len(self._wanted)
            and all(map(is_made_up, numeric))
            and not set(self._wanted) <= set(names)
        ):
            self._notices.append(f"{table.origin} names no columns, so they were taken in order.")
            return numeric
        return find_columns(self._wanted, table.names, table.origin)

    def _type_of(self, column: pa.Array, table: Table, is_label: bool) -> pa.DataType:
        if column.null_count == len(column):
            return pa.null()
        if table.typed or not is_text(column):
            return column.type
        cells = pc.utf8_trim_whitespace(column)
        if not pc.any(pc.not_equal(cells, "")).as_py():
            return pa.null()
        if not self._typed and table.decimal != ",":
            return column.type
        cells = cells.filter(pc.invert(pc.is_in(cells, pa.array([""] if is_label else MISSING))))
        fraction = _FRACTION.replace("MARK", re.escape(table.decimal or "."))
        forms = {pa.int64(): WHOLE_NUMBER} | ({} if is_label else {pa.float64(): fraction})
        for kind, form in forms.items():
            if pc.all(pc.match_substring_regex(cells, f"^({form})$"), min_count=0).as_py():
                return kind
        return column.type


def _common_type(types: set[pa.DataType]) -> pa.DataType:
    with suppress(pa.ArrowException):
        schemas = [pa.schema({"": kind}) for kind in types]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    return pa.string()


def _converted(column: pa.Array, kind: pa.DataType, decimal: str | None) -> pa.Array:
    if column.type == kind:
        return column
    if kind == pa.string():
        codes, texts = as_text(column)
        return pa.array([text or None for text in texts], kind).take(from_numpy(codes))
    if is_text(column) and (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        column = as_numbers(column, decimal)[0]
        column = pc.if_else(pc.is_nan(column), None, column)
    return column.cast(kind, safe=False)
