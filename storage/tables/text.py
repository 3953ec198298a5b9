"""CSV, TSV and whitespace-separated text, plain or compressed."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from kde_tasks.errors import InputError
from storage.tables.delimited import Parser
from storage.tables.header import COMMENT, Row, body_sample, find_header, is_blank
from storage.tables.notation import decimal_evidence, holds_numbers, is_number
from storage.tables.options import ReadOptions
from storage.tables.table import Block, Table, check_width

HEAD_LINES = 400
HEAD_CHARACTERS = 2**21
SPACE = " "
"""As a delimiter, it stands for any run of spaces and tabs."""
COMPRESSED: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh9": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "whitespace": SPACE, "space": SPACE}


def open_text(path: Path, origin: str, options: ReadOptions) -> Table:
    with _opened(path, origin, options.encoding) as file:
        lines = list(islice(io.StringIO(_whole_lines(file, HEAD_CHARACTERS)), HEAD_LINES))
    if any("\0" in line for line in lines):
        raise InputError(_not_text(origin, options.encoding))
    delimiter = _choose_delimiter(lines, options)
    rows, ends = _split(lines, delimiter)
    check_width(len(next(iter(body_sample(rows)), ())), origin)
    header = find_header(rows, options, origin, delimiter == SPACE)
    decimal = options.decimal or find_decimal(rows[header.start :], delimiter, origin)
    skipped = ends[header.start - 1] if header.start else 0
    parser = Parser(origin, header.names, delimiter, decimal)
    tidied = _tidier(delimiter, lines)

    def parse(content: bytes, first: int, numeric: Collection[int]) -> Block:
        return parser.parse(tidied(content), first, numeric)

    def blocks(numeric: Collection[int]) -> Iterator[Callable[[], Block]]:
        with _opened(path, origin, options.encoding) as file:
            for _ in range(skipped):
                file.readline()
            first = skipped + 1
            while text := _whole_lines(file, block_characters(len(header.names))):
                content = text.encode()
                yield partial(parse, content, first, numeric)
                first += int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))

    head = tidied("".join(lines[skipped : ends[-1]]).encode())
    sample = parser.parse(head, skipped + 1, (), strict=False).columns
    notices = header.notices + [f"Read {origin} with decimal commas."] * (decimal == ",")
    return Table(
        origin, header.names, sample, blocks, decimal, typed=False, by_hand=True, notices=notices
    )


def block_characters(columns: int) -> int:
    return max(2**22, 2**11 * columns)


def find_decimal(rows: list[Row], delimiter: str | None, origin: str) -> str | None:
    """The decimal mark of the numeric columns, or None if they show neither mark."""
    body = body_sample(rows)
    numeric = [at for at, cells in enumerate(zip(*body, strict=True)) if holds_numbers(cells)]
    mark, unsure = decimal_evidence(row[at] for row in body for at in numeric)
    if mark is None and unsure:
        whole = (row for row in rows if len(row) == len(body[0]))
        mark, unsure = decimal_evidence(row[at] for row in whole for at in numeric)
    # Only where semicolons separate is 1.234 as likely to be a thousand and more.
    if mark is None and unsure and ("," in unsure or delimiter == ";"):
        raise InputError(
            f"In {origin}, {unsure!r} could have a decimal mark or a thousands separator; "
            "give --decimal . or --decimal ,"
        )
    return mark


@contextmanager
def _opened(path: Path, origin: str, encoding: str | None) -> Iterator[IO[str]]:
    with path.open("rb") as raw:
        start = raw.read(8)
    opener = next((COMPRESSED[magic] for magic in COMPRESSED if start.startswith(magic)), open)
    try:
        plain = encoding is None or encoding.lower() in ("utf-8", "utf8")
        with opener(path, "rt", encoding="utf-8-sig" if plain else encoding) as file:
            yield file
    except UnicodeError:
        raise InputError(_not_text(origin, encoding)) from None
    except EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError:
        raise InputError(f"{origin} is truncated or damaged, and cannot be unpacked.") from None


def _not_text(origin: str, encoding: str | None) -> str:
    return (
        f"{origin} is binary, or text that is not {encoding or 'UTF-8'}; "
        "for text, give its --encoding, such as cp1252 or utf-16."
    )


def _whole_lines(file: IO[str], characters: int) -> str:
    """About that much text, ending where a line that isn't empty does, and outside quotes."""
    parts = [file.read(characters) + file.readline()]
    quotes = parts[0].count('"') if '"' in parts[0] else 0
    while (quotes % 2 or parts[-1][-2:] in ("\n", "\n\n")) and len(parts) < 1000:
        if not (line := file.readline()):
            break
        parts.append(line)
        quotes += line.count('"')
    return "".join(parts)


def _tidier(delimiter: str, lines: list[str]) -> Callable[[bytes], bytes]:
    """Arrow takes neither runs of spaces for a delimiter, nor a quote that follows a space."""
    if delimiter == SPACE:
        return _single_spaced
    loose = rf'(?<![^{re.escape(delimiter)}\n]) *("(?:[^"]|"")*")'.encode()
    if f'{delimiter} "' not in "".join(lines):
        return bytes
    return lambda content: re.sub(loose, rb"\1", content)


def _single_spaced(content: bytes) -> bytes:
    characters = np.frombuffer(b"\n" + content.replace(b"\t", b" ") + b"\n", np.uint8)
    spaces = characters == ord(" ")
    if b'"' in content:
        quoted = np.logical_xor.accumulate(characters == ord('"'))
        if not quoted[characters == ord("\n")].any():  # Or else they are inch marks.
            spaces &= ~quoted
    # First all but the last space of each run go, and then those at either end of a line.
    single = characters[:-1][~(spaces[:-1] & spaces[1:])].tobytes() + b"\n"
    return single.replace(b" \n", b"\n").replace(b"\n ", b"\n")[1:-1]


def _split(lines: list[str], delimiter: str) -> tuple[list[Row], list[int]]:
    """The rows, and the number of lines up to the end of each."""
    if delimiter == SPACE:
        lines = [line.replace("\t", " ").strip() for line in lines]
    # A quote in a comment opens nothing.
    lines = [line.replace('"', "") if _is_open_comment(line) else line for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows: list[Row] = []
    ends = []
    with suppress(csv.Error):  # A field too long for this delimiter to be the right one.
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    return rows, ends


def _is_open_comment(line: str) -> bool:
    return bool(line.count('"') % 2 and COMMENT.match(line))


def _choose_delimiter(lines: list[str], options: ReadOptions) -> str:
    """The one under which the rows are most like a table of numbers.

    The sniffers of DuckDB and the csv module go by the count of columns, so they split decimal
    commas and take a title for the header.
    """
    if options.delimiter is not None:
        delimiter = _DELIMITER_NAMES.get(options.delimiter.lower(), options.delimiter)
        if len(delimiter.encode()) != 1 or delimiter in '"\r\n':
            raise InputError("--delimiter is one character, `tab` or `whitespace`.")
        return delimiter

    def fitness(delimiter: str) -> tuple[int, ...]:
        rows = [row for row in _split(lines, delimiter)[0] if not is_blank(row)]
        body = body_sample(rows)
        if not body or (delimiter == "," and _are_halves(rows)):
            return (0,)
        late = [row for row in rows[len(rows) // 2 :] if not COMMENT.match(row[0])]
        even = sum(len(row) == len(body[0]) for row in late) >= 0.6 * len(late)
        numeric = [holds_numbers(cells) for cells in zip(*body[-8:], strict=True)]
        first = next(row for row in rows if len(row) == len(body[0]))
        named = not any(is_number(cell) for cell, kind in zip(first, numeric, strict=True) if kind)
        # Texts between tabs may hold spaces, unless spaces part numbers too.
        tabbed = delimiter == "\t" and len(first) > 1 and not any(map(_are_numbers, body[-1]))
        return even and any(numeric), named, tabbed, sum(numeric), -numeric.count(False)

    text = "".join(lines)
    present = [mark for mark in ("\t", ";", "|", ",", SPACE) if mark in text]
    # One that is absent stands for a single column, perhaps with decimal commas.
    absent = [mark for mark in (",", "\t", ";", "|") if mark not in text][:1]
    choices = present + absent
    if options.decimal == "," and '"' not in text:
        choices = [mark for mark in choices if mark != ","] or [";"]
    return max(choices, key=fitness)


def _are_halves(rows: list[Row]) -> bool:
    """Whether two columns are one of numbers with decimal commas, as -0,5 or 1,05 would show."""
    lines = "\n".join(",".join(row) for row in rows)
    if not re.fullmatch(r"(-?\d+,\d+\n)+", lines + "\n"):
        return False
    return bool(re.search(r"-0,|,0\d", lines))


def _are_numbers(cell: str) -> bool:
    return not is_number(cell) and sum(map(is_number, cell.split())) > 1
