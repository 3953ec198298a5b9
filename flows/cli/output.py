"""Print results on stdout, and complaints on stderr."""

import sys
from collections.abc import Container, Mapping, Sequence
from datetime import datetime
from typing import Any

lazy import pyarrow as pa
lazy from rich.cells import cell_len

from flows.text import printable
lazy from storage.tables.writing import write_csv, write_json


def complain(message: str) -> None:
    print(f"mllkde: {printable(' '.join(message.split()))}", file=sys.stderr)


def print_records(records: Sequence[Mapping[str, Any]], format: str) -> None:
    print_arrow(pa.Table.from_pylist(records), format)


def print_arrow(table: pa.Table, format: str) -> None:
    """Print rows as a `table`, `csv` or `json`."""
    if format == "table":
        rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
        print_table(table.column_names, list(rows))
        return
    sys.stdout.flush()
    (write_csv if format == "csv" else write_json)(table, sys.stdout.buffer)
    sys.stdout.flush()


def print_table(
    header: Sequence[str], rows: Sequence[Sequence[Any]], right: Container[int] = ()
) -> None:
    """Aligned columns of plain text, never cut or wrapped. Numbers stand to the right."""
    if not header:
        return
    to_right = [
        i in right or any(type(row[i]) in (int, float) for row in rows) for i in range(len(header))
    ]
    lines = [[_cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths[:-1]] + ["-" * min(widths[-1], 24)])
    for line in lines:
        gaps = (" " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True))
        padded = (
            gap + text if flush else text + gap
            for text, gap, flush in zip(line, gaps, to_right, strict=True)
        )
        print("  ".join(padded).rstrip())


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if value == 0 or 1e-2 <= abs(value) < 1e9 else f"{value:.3g}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return "" if value is None else printable(str(value))
