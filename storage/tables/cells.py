"""Columns of any Arrow type as numbers or as text.

Arrow's own conversions to NumPy import pandas, which takes longer than reading a small file, so
the usual paths here go round them.
"""

import hashlib
import math
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kde_tasks.blocks import Array
from storage.tables.notation import BOOLEANS, holds_numbers, is_date, is_gap, number
from storage.tables.table import Block

Kind = Literal["number", "text", "date", "empty", "other"]


def is_text(column: pa.Array | pa.Field) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def decoded(column: pa.Array) -> pa.Array:
    if column.type == pa.string_view():  # Few of Arrow's functions take it.
        return column.cast(pa.string())
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def kind_of(column: pa.Array) -> Kind:
    column = decoded(column)
    types = pa.types
    if column.null_count == len(column):
        return "empty"
    if types.is_temporal(column.type):
        return "date"
    if types.is_floating(column.type):
        return "number" if pc.any(pc.invert(pc.is_nan(column))).as_py() else "empty"
    if types.is_integer(column.type) or types.is_boolean(column.type):
        return "number"
    if not is_text(column):
        return "number" if types.is_decimal(column.type) else "other"
    with suppress(pa.ArrowInvalid):
        return kind_of(column.cast(pa.float64()))
    cells = [cell for cell in column.drop_null().to_pylist() if not is_gap(cell)][:1000]
    if not cells:
        return "empty"
    if holds_numbers(cells) or _all_boolean(cells):
        return "number"
    return "date" if 2 * sum(map(is_date, cells)) > len(cells) else "text"


def as_numbers(column: pa.Array, decimal: str | None) -> tuple[pa.Array, Array | None]:
    """float64 values, with gaps null or NaN; and which cells are words, if any are."""
    column = decoded(column)
    if column.type == pa.float64():
        return column, None
    if is_text(column) and decimal == ",":
        if not pc.any(pc.match_substring(column, ".")).as_py():
            with suppress(pa.ArrowInvalid):
                return pc.replace_substring(column, ",", ".").cast(pa.float64()), None
    else:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return column.cast(pa.float64(), safe=False), None
    codes, cells = as_text(column)
    if _all_boolean(cells):
        values: list[float | None] = [BOOLEANS.get(cell.lower(), math.nan) for cell in cells]
    else:
        values = [number(cell, decimal) for cell in cells]
    words = np.array([value is None for value in values], bool)[codes]
    return from_numpy(np.array(values, np.float64)[codes]), words if words.any() else None


def as_text(column: pa.Array) -> tuple[Array, list[str]]:
    """A code for each cell, and the text of each code, without spaces around it. Gaps are ''."""
    column = decoded(column)
    if pa.types.is_nested(column.type) or pa.types.is_null(column.type):
        column = pa.array(["" if cell is None else str(cell) for cell in column.to_pylist()])
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    values = encoded.dictionary
    if pa.types.is_floating(values.type):
        cells = [float_text(value) for value in values.to_pylist()]
    elif is_text(values) and pc.all(pc.string_is_ascii(values)).as_py():
        cells = [cell or "" for cell in pc.ascii_trim_whitespace(values).to_pylist()]
    else:
        cells = ["" if value is None else _trimmed(value) for value in values.to_pylist()]
    return np.from_dlpack(encoded.indices), cells


def float_text(value: float | None) -> str:
    if value is None or math.isnan(value):
        return ""
    return str(int(value)) if value.is_integer() and abs(value) < 1e16 else repr(value)


def text_keys(cells: Sequence[str]) -> Array:
    """A 64-bit digest of each text, the same in every process."""
    digests = b"".join(hashlib.blake2b(cell.encode(), digest_size=8).digest() for cell in cells)
    return np.frombuffer(digests, "<i8")


def as_matrix(columns: Sequence[pa.Array]) -> Array:
    """float64 columns as rows of a NumPy array, with NaN for null."""
    batch = pa.RecordBatch.from_arrays(list(columns), names=[""] * len(columns))
    if batch.num_rows == 0:
        return np.empty((0, len(columns)))
    return batch.to_tensor(null_to_nan=True).to_numpy()


def from_numpy(values: Array) -> pa.Array:
    if values.dtype.kind not in "iuf":
        return pa.array(values)
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def without_repeated_header(block: Block, names: Sequence[str]) -> Block:
    """Files that were joined end to end have it between them."""
    places = np.arange(len(block.rows) if any(names) else 0)
    for name, column in zip(names, block.columns, strict=True):
        if not len(places):
            return block
        codes, cells = as_text(column.take(from_numpy(places)))
        places = places[np.array([cell.lstrip("\ufeff") == name for cell in cells], bool)[codes]]
    return block.without(places)


def _all_boolean(cells: Sequence[str]) -> bool:
    return all(is_gap(cell) or cell.strip().lower() in BOOLEANS for cell in cells)


def _trimmed(value: object) -> str:
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    return unicodedata.normalize("NFC", text.strip())
