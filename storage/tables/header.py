"""Find where a table starts among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from kde_tasks.errors import InputError
from storage.tables.notation import holds_numbers, is_gap, is_number, number
from storage.tables.options import LABEL_NAMES, ReadOptions
from storage.tables.table import NoRows

Row = Sequence[str]
COMMENT = re.compile(r"\s*(#(?!N/A)|//|;;|%)")
SAMPLE_CELLS = 1000


@dataclass(frozen=True)
class Header:
    names: list[str]
    """One for each column; empty where the file gives none."""
    start: int
    """The index of the first row of values."""
    notices: list[str]


def is_blank(row: Row) -> bool:
    return not "".join(row).strip()


def body_sample(rows: Sequence[Row]) -> list[Row]:
    """The last rows of the usual length, which lie past any titles."""
    filled = [row for row in rows if not is_blank(row)]
    filled = [row for row in filled if not _is_comment(row)] or filled
    if not filled:
        return []
    width = Counter(map(len, reversed(filled[len(filled) // 2 :]))).most_common(1)[0][0]
    return [row for row in filled if len(row) == width][-max(16, SAMPLE_CELLS // width) :]


def find_header(
    rows: Sequence[Row], options: ReadOptions, origin: str, spaced: bool = False
) -> Header:
    """Where spaces part the values, a title can have any number of cells."""
    body = body_sample(rows)
    if not body:
        raise InputError(f"{origin} is empty.")
    width = len(body[0])
    numeric = [at for at, cells in enumerate(zip(*body, strict=True)) if holds_numbers(cells)]
    if not numeric:
        if sum(not is_blank(row) for row in rows) == 1:
            raise NoRows(f"{origin} has no rows of numbers.")
        raise InputError(
            f"{origin} has no column of numbers; if it should, see --delimiter and --header."
        )
    if options.header == 0:
        full = (at for at, row in enumerate(rows) if len(row) == width and not _is_comment(row))
        return Header([""] * width, next(full, 0), [])
    first = next((at for at, row in enumerate(rows) if _holds_values(row, width, numeric)), 0)
    if options.header is None:
        at = _header_row(rows, first, numeric, options, origin)
    elif not 0 <= (at := options.header - 1) < len(rows):
        raise InputError(f"{origin} has no row {options.header} to serve as --header.")
    if spaced and at is not None and len(rows[at]) == width and rows[at][0] == "#":
        at = at if _number_rows(body) else None  # A comment that has as many words by chance.
    if at is None:
        above = [cell for cell in rows[first - 1] if cell.strip()] if first and not spaced else []
        if len(above) > 1 and not (COMMENT.match(above[0]) or any(map(is_number, above))):
            raise InputError(_miscounted(origin, first, len(above), width))
        names, start = [""] * width, _start_without_header(rows, first, numeric)
        notices = [f"{origin} has no header, so its columns are column1 to column{width}."]
    else:
        names, start = _fit_names(rows[at], body), _start_under(at, rows, first, numeric)
        notices = []
        if not names[0] and rows[at][0].strip() and 0 in numeric and not _number_rows(body):
            raise InputError(_miscounted(origin, at + 1, width - 1, width))
        if any(is_number(cell) for cell in rows[at]) and options.header is None:
            notices.append(f"Took row {at + 1} of {origin} for names; if not, give --header 0.")
    skipped = [row + 1 for row in range(start) if row != at and not is_blank(rows[row])]
    if skipped:
        span = f"row {skipped[0]}" if len(skipped) == 1 else f"{len(skipped)} rows"
        notices.append(f"Skipped {span} of text above the values of {origin}.")
    return Header(names, start, notices)


def _start_under(header: int, rows: Sequence[Row], first: int, numeric: list[int]) -> int:
    """`first` is the first row that is full of numbers; rows with gaps may come before it."""
    filled = (at for at in range(header + 1, first) if not is_blank(rows[at]))
    return max([header, *takewhile(lambda at: _is_remark(rows[at], numeric), filled)]) + 1


def _start_without_header(rows: Sequence[Row], first: int, numeric: list[int]) -> int:
    def has_gaps(row: Row) -> bool:
        cells = [row[at] for at in numeric] if len(row) == len(rows[first]) else []
        return any(cells) and all(is_gap(cell) or is_number(cell) for cell in cells)

    return first - len(list(takewhile(has_gaps, reversed(rows[:first]))))


def _is_comment(row: Row) -> bool:
    """Not a row that starts with a value such as #1 or #ff0000."""
    return bool(COMMENT.match(row[0])) and not (
        re.match(r"#\w", row[0]) and any(map(is_number, row))
    )


def _number_rows(body: list[Row]) -> bool:
    cells = {row[0].strip() for row in body}
    return len(cells) == len(body) and all(map(str.isdecimal, cells))


def _miscounted(origin: str, row: int, names: int, width: int) -> str:
    return (
        f"{origin}, row {row} has {names} names for {width} columns. Does a value hold the "
        "delimiter, without quotes? If that row is only a title, give --header 0."
    )


def _holds_values(row: Row, width: int, numeric: list[int]) -> bool:
    if len(row) != width or 2 * sum(bool(row[at].strip()) for at in numeric) < len(numeric):
        return False
    cells = [row[at] for at in numeric if not is_gap(row[at])]
    return bool(cells) and all(map(is_number, cells))


def _is_remark(row: Row, numeric: list[int]) -> bool:
    """Under the header: a comment, a rule, or a row of units."""
    if COMMENT.match(row[0]) or re.fullmatch(r"[-=+ ]{3,}", row[0]):
        return True
    cells = [row[at] for at in numeric if at < len(row) and not is_gap(row[at])]
    return len(cells) > 1 and not any(map(is_number, cells))


def _header_row(
    rows: Sequence[Row], first: int, numeric: list[int], options: ReadOptions, origin: str
) -> int | None:
    width = len(rows[first])
    wanted = {name.casefold() for name in (*options.label, *LABEL_NAMES)}

    def rank(at: int) -> tuple[int, ...]:
        names = {cell.strip().casefold() for cell in rows[at]} - {""}
        names = {name for name in names if not re.fullmatch(r"[(\[].*[)\]]|[-=_]+", name)}
        words = sum(not is_number(name) for name in names)
        # Of two full rows, the second holds units; but a pair of cells may be `Author, Ann`.
        place = first if width > 2 and at == first - 2 else at
        return not COMMENT.match(rows[at][0]), bool(names & wanted), len(names), words, place

    above = [at for at in range(first) if _could_name(rows[at], width, numeric)]
    worded = [at for at in above if _is_worded(rows[at], width, numeric, wanted)]
    if worded:
        return max(worded, key=rank)
    if _numbers_name_columns(rows[first:], numeric, wanted):
        return first
    if above:
        raise InputError(
            f"{origin}, row {above[0] + 1} mixes numbers and words: give --header {above[0] + 1} "
            "if it names the columns, or else --header 0."
        )
    return None


def _could_name(row: Row, width: int, numeric: list[int]) -> bool:
    cells = _uncommented(row, width)
    filled = [cell for cell in cells if cell.strip()]
    least = width if row and COMMENT.match(row[0]) else width - 1
    if len(cells) < least or any(cell.strip() for cell in cells[width:]):
        return False
    if not any(not is_number(cell) and not is_gap(cell) for cell in filled):
        return False
    if len(cells) == width and all(is_gap(cells[at]) for at in numeric):
        return False
    return len(filled) > 1 or len(numeric) == 1 or (width == 2 and not cells[0].strip())


def _is_worded(row: Row, width: int, numeric: list[int], wanted: set[str]) -> bool:
    """Whether it has too many words, or too telling ones, for a row of values with a slip."""
    cells = _uncommented(row, width)
    if len(cells) != width or wanted & {cell.strip().casefold() for cell in cells}:
        return True
    numbers = [cells[at] for at in numeric if is_number(cells[at])]
    return 2 * len(numbers) <= len(numeric) or _counts_up(numbers)


def _numbers_name_columns(rows: Sequence[Row], numeric: list[int], wanted: set[str]) -> bool:
    """Names such as pandas's 0, 1, 2, or years, or wavelengths."""
    if wanted & {cell.strip().casefold() for cell in rows[0]}:
        return not any(wanted & {cell.strip().casefold() for cell in row} for row in rows[1:])
    names, *below = (
        [row[at].strip() for at in numeric if is_number(row[at])]
        for row in rows[:10]
        if len(row) == len(rows[0])
    )
    if names == ["0"]:
        return bool(below) and not any(
            cell.lstrip("-").isdigit() for row in below for cell in row[-1:]
        )
    if _counts_up(names) and (names[0] == "0" or len(names) > 2):
        # Small whole numbers count up by chance, unless there are many.
        whole = all(cell.lstrip("-").isdigit() for row in below for cell in row)
        return not any(map(_counts_up, below)) and (len(names) > 4 or not whole)
    if len(names) < 3 or not _ascends(names):
        return False
    if len(names) >= 10 and not any(map(_ascends, below)):
        return True
    full = [_values(row) for row in below if len(row) == len(names)]
    return len(full) > 5 and all(
        abs(name - column[0]) > 5 * (max(column) - min(column)) > 0
        for name, *column in zip(_values(names), *full, strict=True)
    )


def _counts_up(cells: list[str]) -> bool:
    if len(cells) < 2 or not all(cell.strip().isdecimal() for cell in cells):
        return False
    return all(int(after) - int(before) == 1 for before, after in pairwise(cells))


def _values(cells: list[str]) -> list[float]:
    return [number(cell, None) or number(cell, ",") or 0.0 for cell in cells]


def _ascends(cells: list[str]) -> bool:
    values = _values(cells)
    return all(a < b for a, b in pairwise(values)) or all(a > b for a, b in pairwise(values))


def _uncommented(row: Row, width: int) -> list[str]:
    """NumPy writes its header behind a `#`. A column may also be named `#`."""
    cells = list(row)
    if cells and cells[0].strip() == "#" and len(cells) > width:
        return cells[1:]
    if cells and re.match(r"#\s*\S", cells[0]):
        cells[0] = cells[0][1:]
    return cells


def _fit_names(row: Row, body: list[Row]) -> list[str]:
    width = len(body[0])
    names = [" ".join(cell.split()).strip('"') for cell in _uncommented(row, width)][:width]
    if len(names) < width and names[-1] and not any(values[-1].strip() for values in body):
        names.append("")  # Only the rows of values end in a delimiter.
    # R gives its first column, the rows' names, no name at all.
    return [""] * (width - len(names)) + names
