"""Excel and OpenDocument workbooks."""

import datetime
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from kde_tasks.errors import InputError
from storage.tables.cells import float_text, from_numpy, without_repeated_header
from storage.tables.header import Row, find_header
from storage.tables.names import listed, loosely
from storage.tables.options import ReadOptions
from storage.tables.table import Block, Table, block_rows, check_width
from storage.tables.text import HEAD_LINES, find_decimal


def open_workbook(path: Path, origin: str, options: ReadOptions) -> Table:
    try:
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        names = _sheet_names(workbook, origin, options.sheet)
        sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except CalamineError:
        raise InputError(
            f"{origin} is truncated, damaged or locked by a password, or is not a workbook."
        ) from None
    tables, faults = {}, []
    for sheet in sheets:
        try:
            tables[sheet.name] = _open_sheet(workbook, sheet, origin, options)
        except InputError as fault:
            faults.append((sheet.height * sheet.width, fault))
    if len(tables) > 1:
        raise InputError(f"{origin} has tables in sheets {listed(tables)}; choose with --sheet.")
    name = next(iter(tables), None)
    read = next((sheet.height * sheet.width for sheet in sheets if sheet.name == name), -1)
    size, fault_of_largest = max(faults, key=lambda fault: fault[0], default=(-2, None))
    if name is None or size > read:
        raise fault_of_largest or InputError(f"{origin} is empty.")
    if len(sheets) > 1:
        tables[name].notices.append(f"Read the sheet {name!r} of {origin}.")
    return tables[name]


def _sheet_names(workbook: CalamineWorkbook, origin: str, wanted: str | None) -> list[str]:
    if wanted is None:
        sheets = workbook.sheets_metadata
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    names = [name for name in workbook.sheet_names if loosely(name) == loosely(wanted)]
    if not names:
        raise InputError(f"{origin} has no sheet {wanted!r}, only {listed(workbook.sheet_names)}.")
    return [wanted] if wanted in names else names


def _open_sheet(
    workbook: CalamineWorkbook, sheet: CalamineSheet, origin: str, options: ReadOptions
) -> Table:
    if sheet.start is None:
        raise InputError(f"{origin} is empty.")
    check_width(sheet.width, origin)
    head = list(islice(sheet.iter_rows(), HEAD_LINES))
    header = find_header([[_text(cell) for cell in row] for row in head], options, origin)
    # Looking for merged cells takes a second pass over the file.
    has_gaps = any("" in row for row in head[header.start :])
    merged = _merged_down(workbook, sheet, header.start) if has_gaps else {}
    typed_in: list[Row] = [
        [cell if isinstance(cell, str) else "0" for cell in row] for row in head[header.start :]
    ]
    decimal = options.decimal or find_decimal(typed_in, None, origin)

    def block(rows: list[list[Any]], first: int) -> Block:
        columns = [_column(cells, decimal) for cells in zip(*rows, strict=True)]
        return without_repeated_header(Block.numbered(columns, first), header.names)

    def blocks(numeric: Collection[int]) -> Iterator[Callable[[], Block]]:
        first = header.start + 1
        rows = islice(_filled(sheet.iter_rows(), merged), header.start, None)
        while some := list(islice(rows, block_rows(sheet.width))):
            yield partial(block, some, first)
            first += len(some)

    if header.start >= len(head):
        raise InputError(f"{origin} has no rows under its header.")
    sample = block(head[header.start :], header.start + 1).columns
    return Table(
        origin, header.names, sample, blocks, decimal, by_hand=True, notices=header.notices
    )


def _merged_down(
    workbook: CalamineWorkbook, sheet: CalamineSheet, start: int
) -> dict[int, list[int]]:
    """For each row, its cells that are merged with the one above, as a class's label often is."""
    merged: dict[int, list[int]] = {}
    with suppress(CalamineError):  # OpenDocument has none to give.
        ranges = workbook.get_sheet_by_name(sheet.name, load_merged_cells=True).merged_cell_ranges
        for (top, left), (bottom, _) in ranges:
            column = left - (sheet.start or (0, 0))[1]
            if top >= start and 0 <= column < sheet.width:
                for row in range(top + 1, bottom + 1):
                    merged.setdefault(row, []).append(column)
    return merged


def _filled(rows: Iterator[list[Any]], merged: dict[int, list[int]]) -> Iterator[list[Any]]:
    above: list[Any] = []
    for number, row in enumerate(rows):
        for column in merged.get(number, ()):
            row[column] = above[column]
        yield (above := row)


def _column(cells: tuple[Any, ...], decimal: str | None) -> pa.Array:
    """Cells of one type keep it. In a mixed column, numbers are written as its texts are."""
    kinds = set(map(type, cells))
    if kinds <= {float, int}:
        return from_numpy(np.array(cells, np.float64))
    filled = [None if cell == "" else cell for cell in cells]
    kinds = {type(cell) for cell in filled} - {type(None)}
    if len(kinds) == 1 or kinds in ({float, int}, {datetime.date, datetime.datetime}):
        with suppress(pa.ArrowException):
            return pa.array(filled if len(kinds) == 1 else [_widened(cell) for cell in filled])
    return pa.array([_text(cell, decimal) for cell in cells])


def _widened(cell: Any) -> Any:
    if type(cell) is datetime.date:
        return datetime.datetime.combine(cell, datetime.time())
    return cell


def _text(cell: Any, decimal: str | None = None) -> str:
    return float_text(cell).replace(".", decimal or ".") if isinstance(cell, float) else str(cell)
