"""Turn blocks of a table into checked rows of numbers, each with its class and group."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kde_tasks.blocks import Array
from kde_tasks.errors import InputError
from storage.tables.cells import (
    Kind,
    as_matrix,
    as_numbers,
    as_text,
    from_numpy,
    kind_of,
    text_keys,
)
from storage.tables.labels import classes_of
from storage.tables.layout import Layout
from storage.tables.names import find_columns, listed
from storage.tables.notation import is_number
from storage.tables.options import ReadOptions
from storage.tables.runs import Runs
from storage.tables.table import Block, Table
lazy from storage.tables.condition import Condition


class LateValues(Exception):
    """A column's first rows misled about its kind, so the layout must be made again."""

    def __init__(self, kinds: dict[str, Kind]) -> None:
        self.kinds = kinds


@dataclass(frozen=True)
class Records:
    """The rows of a block that meet `--where` and have no gap."""

    x: Array
    codes: Array
    labels: list[str]
    """The class that each code stands for."""
    groups: Array | None
    fingerprints: Array | None
    """For `--unique`: a 64-bit digest of each whole row."""
    places: Array
    """Where in the block each row was."""
    read: int
    filtered: int
    gaps: dict[str, int]
    """By column, among the rows that were left out for one."""
    runs: dict[str, Runs]


class Cleaner:
    """Reads one table under a layout that may have come from another."""

    def __init__(self, table: Table, layout: Layout, options: ReadOptions) -> None:
        self._table, self._layout, self._unique = table, layout, options.unique
        names = table.names
        wanted = list(layout.kinds)
        if names != wanted:
            wanted = find_columns(wanted, names, table.origin)
        places = {name: place for place, name in enumerate(names)}
        self._places = {name: places[own] for name, own in zip(layout.kinds, wanted, strict=True)}
        self.feature_places = {self._places[name] for name in layout.features}
        self._extra = set(names).difference(wanted)
        self._condition = None
        if options.where:
            self._condition = Condition(options.where, list(layout.kinds), table.origin)
        self._spare_texts = [name for name in layout.spare if layout.kinds[name] == "text"]

    def records(self) -> Iterator[Records]:
        if self._extra:
            raise InputError(
                f"{self._table.origin} has columns that the first file lacks: "
                f"{listed(sorted(self._extra))}."
            )
        return self._table.map(self._clean, self.feature_places)

    def features(self, block: Block, kept: Array | None = None) -> Array:
        """(rows, features), with NaN for gaps. Only kept rows must hold finite numbers."""
        names = self._layout.features
        x = as_matrix([self._numbers(block, name, kept) for name in names])
        infinite = np.isinf(x)
        if infinite.any():
            for row, column in np.argwhere(infinite if kept is None else infinite & kept[:, None]):
                self._refuse(block, row, names[column], "is not finite")
        return x

    def meets(self, block: Block) -> Array:
        if self._condition is None or not len(block.rows):
            return np.ones(len(block.rows), bool)
        columns = {name: self._for_sql(block, name) for name in self._condition.columns.values()}
        return self._condition.holds(columns, len(block.rows))

    def _clean(self, block: Block) -> Records:
        layout = self._layout
        texts_of = {name: as_text(self._column(block, name)) for name in self._spare_texts}
        late: dict[str, Kind] = {
            name: kind
            for name in layout.spare
            if layout.kinds[name] == "empty"
            and (kind := kind_of(self._column(block, name))) != "empty"
        }
        for name, (_, texts) in texts_of.items():
            if len(texts) > 20 and sum(map(is_number, texts[:100])) > 0.85 * len(texts[:100]):
                late[name] = "number"
        if late:
            raise LateValues(late)
        met = self.meets(block)
        x = self.features(block, met)
        label_columns = [self._column(block, name) for name in layout.labels]
        codes, labels = classes_of(label_columns, len(block.rows))
        gaps = {}
        if np.isnan(x).any():
            gaps = dict(zip(layout.features, np.isnan(x).T, strict=True))
        if "" in labels:
            gaps[", ".join(layout.labels)] = np.array([not label for label in labels])[codes]
        groups = None
        if layout.group is not None:
            group_codes, texts = as_text(self._column(block, layout.group))
            groups = text_keys(texts)[group_codes]
            gaps[layout.group] = np.array([not text for text in texts], bool)[group_codes]
        places = np.flatnonzero(met & ~np.any(list(gaps.values()), axis=0))
        kept = slice(None) if len(places) == len(met) else places
        runs = {}
        for name, (value_codes, texts) in texts_of.items() if layout.group is None else ():
            runs[name] = Runs.of(value_codes[kept], texts, codes[kept], labels)
        return Records(
            x[kept],
            codes[kept],
            labels,
            None if groups is None else groups[kept],
            self._fingerprints(block, x)[kept] if self._unique else None,
            places,
            len(met),
            int(len(met) - met.sum()),
            {name: int((gap & met).sum()) for name, gap in gaps.items() if (gap & met).any()},
            runs,
        )

    def _fingerprints(self, block: Block, x: Array) -> Array:
        layout = self._layout
        columns = list(_bits(x).T)
        as_typed = {*layout.labels, layout.group}
        features = set(layout.features)
        for name in (name for name in layout.kinds if name not in features):
            column = self._column(block, name)
            if layout.kinds[name] != "number" or name in as_typed:
                columns.append(_text_bits(column))
            elif name not in layout.spare:  # Row numbers would make every row unique.
                values, words = as_numbers(column, self._table.decimal)
                bits = _bits(as_matrix([values]))[:, 0]
                columns.append(bits if words is None else np.where(words, _text_bits(column), bits))
        mixed = np.zeros(len(x), np.uint64)
        for bits in columns:  # SplitMix64's finaliser, chained along the row.
            mixed ^= bits
            mixed += np.uint64(0x9E3779B97F4A7C15)
            for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
                mixed ^= mixed >> np.uint64(shift)
                mixed *= np.uint64(factor)
            mixed ^= mixed >> np.uint64(31)
        return mixed.view(np.int64)

    def _for_sql(self, block: Block, name: str) -> pa.Array:
        layout, column = self._layout, self._column(block, name)
        if layout.kinds[name] == "date" and pa.types.is_temporal(column.type):
            return column
        if layout.kinds[name] == "number" and not self._is_code(name):
            values = self._numbers(block, name, None)
            return pc.if_else(pc.is_nan(values), None, values)
        codes, texts = as_text(column)
        values = pa.array([text or None for text in texts], pa.string())
        if layout.kinds[name] == "date":
            with suppress(pa.ArrowInvalid):  # Not in ISO's order, so it stays text for strptime.
                values = values.cast(pa.timestamp("us"))
        return values.take(from_numpy(codes))

    def _is_code(self, name: str) -> bool:
        """Whether a label or group has values such as 01 or NA, which only text tells apart."""
        if name not in self._layout.labels and name != self._layout.group:
            return False
        texts = as_text(self._table.sample[self._places[name]])[1]
        return any(
            text and (not is_number(text) or text[0] == "0" != text.split(".")[0]) for text in texts
        )

    def _numbers(self, block: Block, name: str, kept: Array | None) -> pa.Array:
        values, words = as_numbers(self._column(block, name), self._table.decimal)
        if words is not None:
            for row in np.flatnonzero(words if kept is None else words & kept):
                self._refuse(block, int(row), name, "is not a number")
        return values

    def _refuse(self, block: Block, row: int, name: str, fault: str) -> NoReturn:
        codes, texts = as_text(self._column(block, name)[row : row + 1])
        text = texts[codes[0]]
        remedy = "Correct or empty the cell, or give the column to --drop."
        if is_number(text) and "," in text + (self._table.decimal or ""):
            remedy = "Give --decimal, and use one decimal mark throughout."
        elif row < 20 and not any(is_number(str(it[row].as_py())) for it in block.columns):
            remedy += f" If this row names the columns, give --header {block.rows[row]}."
        raise InputError(
            f"{self._table.origin}, row {block.rows[row]}, column {name!r}: "
            f"{text[:40]!r} {fault}. {remedy}"
        )

    def _column(self, block: Block, name: str) -> pa.Array:
        return block.columns[self._places[name]]


def _bits(values: Array) -> Array:
    return np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)


def _text_bits(column: pa.Array) -> Array:
    codes, texts = as_text(column)
    return text_keys(texts)[codes].view(np.uint64)
