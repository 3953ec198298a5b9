"""What every format's reader gives: named columns, in blocks that can be read side by side."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from kde_tasks.blocks import Array
from kde_tasks.errors import InputError
from storage.tables.names import distinct_names
from storage.tables.threads import in_order

MAX_COLUMNS = 10_000
BLOCK_CELLS = 2**19
MOST_NOTICES = 6


class NoRows(InputError):
    """A table without rows, which is harmless among the files of a folder."""


@dataclass(frozen=True)
class Block:
    columns: list[pa.Array]
    rows: Array
    """Each row's number as the user's editor or spreadsheet shows it."""

    @classmethod
    def numbered(cls, columns: Sequence[pa.Array], first: int) -> Block:
        return cls(list(columns), np.arange(first, first + len(columns[0])))

    def without(self, places: Sequence[int] | Array) -> Block:
        if not len(places):
            return self
        kept = np.delete(np.arange(len(self.rows)), places)
        return Block([column.take(kept) for column in self.columns], self.rows[kept])


Blocks = Callable[[Collection[int]], Iterator[Callable[[], Block]]]


@dataclass
class Table:
    origin: str
    """The file, for messages."""
    written_names: list[str]
    """As the file has them: some may be empty or repeated."""
    sample: list[pa.Array]
    """The first rows."""
    blocks: Blocks
    """Given the columns that are wanted as numbers, which a reader may use to go faster."""
    decimal: str | None = None
    typed: bool = True
    """False for text files, where a column's type is only a guess."""
    by_hand: bool = False
    """Whether people lay such files out, with titles and totals."""
    label: str | None = None
    """The column that this kind of file holds its classes in."""
    notices: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return distinct_names(self.written_names)

    def map[Result](
        self, function: Callable[[Block], Result], numeric: Collection[int]
    ) -> Iterator[Result]:
        """Read and work on a few blocks at a time, on threads; results come in order."""
        tasks = self.blocks(numeric)
        return in_order(lambda task: function(task()), tasks)


def few(notices: list[str]) -> list[str]:
    """A folder of many files would repeat itself."""
    if len(notices) <= MOST_NOTICES:
        return notices
    return [*notices[: MOST_NOTICES - 1], f"{len(notices) - MOST_NOTICES + 1:,} more like these."]


def check_width(columns: int, origin: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{origin} has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")


def block_rows(columns: int) -> int:
    return max(256, BLOCK_CELLS // max(columns, 8))


def table_of(origin: str, names: list[str], blocks: Blocks) -> Table:
    """A table whose first block serves as its sample."""
    check_width(len(names), origin)
    first = next(blocks(()), None) if names else None
    if first is None:
        raise NoRows(f"{origin} has no rows.")
    return Table(origin, names, [column[:1000] for column in first().columns], blocks)
