"""Write tables as CSV, TSV, Parquet, Excel or JSON, a batch at a time."""

import csv
import datetime
import gzip
import io
import json
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import PurePosixPath
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
lazy import pyarrow.csv
lazy import xlsxwriter
lazy from pyarrow.parquet import ParquetWriter

from kde_tasks.blocks.rows import cut
from kde_tasks.errors import InputError
from storage.tables.cells import decoded, is_text
from storage.tables.destination import check_destination, replacing
from storage.tables.table import block_rows
from storage.tables.threads import in_order

type Batches = Iterable[pa.RecordBatch] | pa.Table
"""At least one, and all of one schema."""

EXCEL_ROWS, EXCEL_COLUMNS = 1_048_575, 16_384
# What a spreadsheet would evaluate. A sign may stand before a plain number, or before nothing.
_FORMULA = r"^\s*[=@]|^\s*[-+].*[^-+0-9.,eE% ]|^\s*[-+].*[^eE][-+]"


def write_table(batches: Batches, path: str, inputs: Sequence[str] = ()) -> None:
    """The path's suffix gives the format."""
    check_output(path, inputs)
    with replacing(path) as file:
        if path.lower().endswith(".gz"):
            with gzip.GzipFile("", "wb", 3, file, mtime=0) as packed:
                _WRITERS[_suffix(path)](batches, packed)
        else:
            _WRITERS[_suffix(path)](batches, file)


def check_output(path: str, inputs: Sequence[str] = (), rows: int = 0) -> None:
    """Refuse, before any work is done, what `write_table` would refuse after it."""
    suffix = _suffix(path)
    if suffix not in _WRITERS or (path.lower().endswith(".gz") and suffix in (".xlsx", ".parquet")):
        raise InputError(f"End the name {path} in one of {', '.join(_WRITERS)}, to say its format.")
    if suffix == ".xlsx":
        _check_sheet(rows, 0)
    check_destination(path, inputs)


def keeps_types(path: str) -> bool:
    """Whether the format tells a number from its text."""
    return _suffix(path) not in (".csv", ".tsv")


def write_csv(batches: Batches, stream: IO[bytes], delimiter: str = ",") -> None:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""

    def encoded(batch: pa.RecordBatch) -> pa.Buffer:
        plain = pa.RecordBatch.from_arrays(list(map(_for_csv, batch.columns)), batch.schema.names)
        for quoting in ("none", "needed"):  # The second quotes every text, needed or not.
            sink = pa.BufferOutputStream()
            options = pyarrow.csv.WriteOptions(
                include_header=False, delimiter=delimiter, quoting_style=quoting
            )
            try:
                pyarrow.csv.write_csv(plain, sink, options)
                break
            except pa.ArrowInvalid:
                if quoting == "needed":
                    raise
        return sink.getvalue()

    schema, every = _started(batches)
    names = schema.names
    if any(not name[:1].isalnum() for name in names):
        names = _for_csv(pa.array(names)).to_pylist()
    header = io.StringIO()
    csv.writer(header, delimiter=delimiter).writerow(names)
    stream.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
    size = block_rows(len(names))
    parts = (batch[rows] for batch in every for rows in cut(len(batch), size))
    for content in in_order(encoded, parts):
        stream.write(content)


def write_json(batches: Batches, stream: IO[bytes]) -> None:
    """A list of records. Values that are not finite are null."""
    stream.write(b"[")
    for number, line in enumerate(_json_lines(batches)):
        stream.write((b",\n" if number else b"\n") + line)
    stream.write(b"\n]\n")


def _write_json_lines(batches: Batches, stream: IO[bytes]) -> None:
    stream.writelines(line + b"\n" for line in _json_lines(batches))


def _write_parquet(batches: Batches, stream: IO[bytes]) -> None:
    schema, every = _started(batches)
    texts = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with ParquetWriter(stream, schema, use_dictionary=texts) as writer:
        for batch in every:
            writer.write_batch(batch)


def _write_workbook(batches: Batches, stream: IO[bytes]) -> None:
    schema, every = _started(batches)
    with tempfile.TemporaryDirectory(prefix="mllkde-") as scratch:
        settings = {"constant_memory": True, "tmpdir": scratch, "remove_timezone": True}
        settings |= {"default_date_format": "yyyy-mm-dd hh:mm:ss", "use_zip64": True}
        with xlsxwriter.Workbook(stream, settings) as workbook:
            sheet = workbook.add_worksheet()
            sheet.freeze_panes(1, 0)
            day = workbook.add_format({"num_format": "yyyy-mm-dd"})
            rows = (row for batch in every for row in _rows(batch))
            for number, row in enumerate(chain([schema.names], rows)):
                _check_sheet(number, len(row))
                for place, value in enumerate(row):
                    _write_cell(sheet, number, place, value, day)
                    if number == 0:
                        sheet.set_column(place, place, min(max(len(value) + 2, 12), 40))


def _write_cell(sheet: Any, row: int, column: int, value: Any, day: Any) -> None:
    kind = type(value)
    if (kind is float and math.isfinite(value)) or (kind is int and abs(value) < 10**15):
        sheet.write_number(row, column, value)
    elif kind is bool:
        sheet.write_boolean(row, column, value)
    elif isinstance(value, datetime.date):
        sheet.write_datetime(row, column, value, day if kind is datetime.date else None)
    elif value is not None and value == value and sheet.write_string(row, column, str(value)):
        raise InputError(f"Row {row + 1} has a text too long for Excel; write .csv or .parquet.")


def _check_sheet(rows: int, columns: int) -> None:
    if rows > EXCEL_ROWS or columns > EXCEL_COLUMNS:
        raise InputError(
            f"A sheet holds at most {EXCEL_ROWS:,} rows and {EXCEL_COLUMNS:,} columns; "
            "write .csv or .parquet."
        )


def _for_csv(column: pa.Array) -> pa.Array:
    column = decoded(column)
    if pa.types.is_nested(column.type) or "binary" in str(column.type):
        values = column.to_pylist()
        return pa.array([None if it is None else _json(it) for it in values], pa.string())
    if not is_text(column):
        return column
    column = column.cast(pa.string())
    formulas = pc.match_substring_regex(column, f"(?s){_FORMULA}")
    if not pc.any(formulas).as_py():
        return column
    return pc.if_else(formulas, pc.binary_join_element_wise("'", column, ""), column)


def _json_lines(batches: Batches) -> Iterator[bytes]:
    schema, every = _started(batches)
    for batch in every:
        for row in _rows(batch):
            yield _json(dict(zip(schema.names, row, strict=True))).encode()


def _json(value: Any) -> str:
    try:
        return _ENCODER.encode(value)
    except ValueError:
        loose = json.dumps(value, default=_as_text)
        return _ENCODER.encode(json.loads(loose, parse_constant=lambda name: None))


def _as_text(value: Any) -> str:
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _rows(batch: pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
    for start in range(0, batch.num_rows, 4096):
        columns = batch.slice(start, 4096).columns
        yield from zip(*(column.to_pylist() for column in columns), strict=True)


def _started(batches: Batches) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    if isinstance(batches, pa.Table):
        return batches.schema, iter(batches.to_batches(2**17))
    rest = iter(batches)
    first = next(rest)
    return first.schema, chain([first], rest)


def _suffix(path: str) -> str:
    return PurePosixPath(path.lower().removesuffix(".gz")).suffix


_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_as_text)
_WRITERS: dict[str, Callable[[Batches, Any], None]] = {
    ".csv": write_csv,
    ".tsv": partial(write_csv, delimiter="\t"),
    ".parquet": _write_parquet,
    ".xlsx": _write_workbook,
    ".json": write_json,
    ".jsonl": _write_json_lines,
}
