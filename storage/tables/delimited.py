"""Parse whole lines of delimited text with Arrow, and keep each row's line for messages."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kde_tasks.blocks import Array
from kde_tasks.errors import InputError
from storage.tables.cells import is_text, without_repeated_header
from storage.tables.header import COMMENT
from storage.tables.notation import MISSING, is_gap, is_number
from storage.tables.table import Block


@dataclass(frozen=True)
class Parser:
    origin: str
    names: list[str]
    delimiter: str
    decimal: str | None

    def parse(
        self, content: bytes, first: int, numeric: Collection[int], strict: bool = True
    ) -> Block:
        """Numbers straight from the text if all is in order; otherwise every cell as text.

        An empty line is no row, except in a single column, where it is an empty cell.
        """
        if len(self.names) == 1:
            content = content.rstrip() + b"\n"
        block = None
        if numeric:
            with suppress(pa.ArrowInvalid):
                columns = self._columns(content, numeric, None)
                block = Block(columns, first + self._lines(content, len(columns[0])))
        if block is None:
            block = self._as_text(content, first, strict)
            if 0 in numeric:
                comments = pc.match_substring_regex(block.columns[0], r"^\s*#(\s|$)")
                block = block.without(pc.indices_nonzero(comments).to_pylist())
        if strict and b'"' in content:
            self._check_quotes(block, numeric)
        return block

    def _as_text(self, content: bytes, first: int, strict: bool) -> Block:
        uneven: list[pyarrow.csv.InvalidRow] = []

        def skip(row: pyarrow.csv.InvalidRow) -> str:
            uneven.append(row)
            return "skip"

        try:
            columns = self._columns(content or b"\n", (), skip)
        except pa.ArrowInvalid as error:
            cause = str(error).splitlines()[0][:200]
            raise InputError(f"{self.origin}, from row {first}: {cause}") from None
        rows = first + self._lines(content, len(columns[0]) + len(uneven))
        for row in uneven if strict else ():
            if row.text.strip(f" \t\x1a{self.delimiter}") and not COMMENT.match(row.text):
                raise InputError(self._uneven(row, rows[row.number - 1]))
        rows = np.delete(rows, [row.number - 1 for row in uneven])
        return without_repeated_header(Block(columns, rows), self.names)

    def _columns(
        self, content: bytes, numeric: Collection[int], on_uneven: Callable[..., str] | None
    ) -> list[pa.Array]:
        types = {
            str(at): pa.float64() if at in numeric else pa.string() for at in range(len(self.names))
        }
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(content) + 1, column_names=list(types)
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                newlines_in_values=b'"' in content,
                ignore_empty_lines=len(self.names) > 1,
                invalid_row_handler=on_uneven,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=types,
                null_values=list(MISSING),
                decimal_point=self.decimal or ".",
            ),
        )
        return [column.combine_chunks() for column in table.columns]

    def _lines(self, content: bytes, rows: int) -> Array:
        """The line, from 0, on which each row starts."""
        characters = np.frombuffer(content, np.uint8)
        if np.count_nonzero(characters[:-1] == ord("\n")) + 1 == rows:
            return np.arange(rows)
        starts = np.r_[0, np.flatnonzero(characters[:-1] == ord("\n")) + 1][: len(content)]
        quoted = np.searchsorted(np.flatnonzero(characters == ord('"')), starts) % 2 == 1
        filled = characters[starts] != ord("\n")
        # A quote in the middle of a value opens nothing.
        guesses = np.flatnonzero(filled & ~quoted), np.flatnonzero(filled)
        return next((lines for lines in guesses if len(lines) == rows), np.arange(rows))

    def _check_quotes(self, block: Block, numeric: Collection[int]) -> None:
        """A quote that nobody closed takes the following rows for the rest of its value."""
        for column in filter(is_text, block.columns):
            for place in pc.indices_nonzero(pc.match_substring(column, "\n")).to_pylist():
                for line in column[place].as_py().split("\n")[1:]:
                    cells = line.split(self.delimiter)
                    if len(cells) == len(self.names) > 1 and _are_values(cells, numeric):
                        raise InputError(
                            f"{self.origin}, row {block.rows[place]} opens a quote that runs on "
                            "over other rows; close it."
                        )

    def _uneven(self, row: pyarrow.csv.InvalidRow, line: int) -> str:
        cause = "the file truncated" if row.actual_columns < len(self.names) else "a quote missing"
        return (
            f"{self.origin}, row {line} has {row.actual_columns} of {len(self.names)} columns: "
            f"{row.text[:40]!r}. Is {cause}? A line that starts with # is skipped."
        )


def _are_values(cells: list[str], numeric: Collection[int]) -> bool:
    filled = [cells[at] for at in numeric if not is_gap(cells[at])]
    return bool(filled) and all(map(is_number, filled))
