"""How to read a user's table. Importing this loads no library."""

from dataclasses import dataclass

from kde_tasks.errors import InputError

ONE_CLASS = "all"
"""The class of every row of a table without a label."""
LABEL_NAMES = ("label", "class", "target")
"""A column of such a name is the label unless the user names another."""


@dataclass(frozen=True)
class ReadOptions:
    """Which columns and rows count, and what settles a file whose form is ambiguous."""

    label: tuple[str, ...] = ()
    """The columns that hold each row's class."""
    group: str | None = None
    """The column whose equal values mark rows that belong together, such as a recording."""
    drop: tuple[str, ...] = ()
    """Columns to leave out."""
    where: str | None = None
    """A SQL condition that rows must meet."""
    unique: bool = False
    """Leave out repeats of a row, judged on every column, dropped ones included."""
    delimiter: str | None = None
    """What separates the values of a text file: one character, `tab` or `whitespace`."""
    decimal: str | None = None
    """The decimal mark, `.` or `,`. Giving it allows the other as a thousands separator."""
    encoding: str | None = None
    """The encoding of a text file that is not UTF-8."""
    header: int | None = None
    """The number of the line that names the columns, or 0 if none does."""
    sheet: str | None = None
    """The sheet of a workbook, or the array of an `.npz` file or Zarr group."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError("--decimal is a point or a comma.")
        if self.header is not None and self.header < 0:
            raise InputError("--header is the number of a row, or 0 for none.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"Unknown --encoding {self.encoding!r}; try cp1252.") from None
