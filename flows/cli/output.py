"""Print results on stdout, and complaints on stderr."""

import csv
import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from flows.text import printable


def complain(message: str) -> None:
    print(f"mllkde: {printable(' '.join(message.split()))}", file=sys.stderr)


def print_records(
    records: Sequence[Mapping[str, Any]], format: str, columns: Sequence[str] | None = None
) -> None:
    """Print rows as a `table`, `csv` or `json`."""
    columns = list(columns or (records[0] if records else ()))
    rows = [[record[name] for name in columns] for record in records]
    if format == "json":
        named = (json.dumps(dict(zip(columns, row, strict=True)), default=str) for row in rows)
        print("[" + ",\n ".join(named) + "]")
    elif format == "csv":
        csv.writer(sys.stdout, lineterminator="\n").writerows([columns, *rows])
    else:
        print_table(columns, rows)


def print_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Aligned columns of plain text, never cut or wrapped. Numbers stand to the right."""
    from rich.cells import cell_len

    numeric = [any(isinstance(row[i], int | float) for row in rows) for i in range(len(header))]
    lines = [[_cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        padded = (
            " " * (width - cell_len(text)) + text
            if right
            else text + " " * (width - cell_len(text))
            for text, width, right in zip(line, widths, numeric, strict=True)
        )
        print("  ".join(padded).rstrip())


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if value == 0 or 1e-2 <= abs(value) < 1e9 else f"{value:.3g}"
    return "" if value is None else printable(str(value))
