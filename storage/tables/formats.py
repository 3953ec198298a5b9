"""Open a listed file with the reader for its format, which is imported only then."""

import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa

from kde_tasks.errors import InputError
from storage.location import Location, PassingFault
from storage.tables.options import ReadOptions
from storage.tables.sources import EXAMPLE, KNOWN, SourceFile, local_version
from storage.tables.table import Block, Table
lazy from storage.tables.arrays import open_npy, open_npz, open_zarr
lazy from storage.tables.examples import open_example, open_known
lazy from storage.tables.parquet import open_parquet
lazy from storage.tables.text import open_text
lazy from storage.tables.workbook import open_workbook

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_UNREAD = (".json", ".jsonl", ".zip", ".feather", ".arrow", ".h5", ".hdf5", ".mat", ".pkl", ".zst")


@contextmanager
def open_table(file: SourceFile, options: ReadOptions) -> Iterator[Table]:
    """The table is readable inside the `with`, whose end checks that the file held still."""
    if file.url.startswith(EXAMPLE):
        yield open_example(file.url.removeprefix(EXAMPLE))
    elif file.url.startswith(KNOWN):
        yield open_known(file.url.removeprefix(KNOWN))
    elif file.is_zarr:
        yield _with_partitions(open_zarr(Location(file.url), file.shown, options.sheet), file)
    else:
        with ExitStack() as stack:
            local = Location(file.url).is_local
            path = Path(file.url) if local else stack.enter_context(_downloaded(file))
            yield _with_partitions(_open_file(path, file.shown, options), file)
        if local and "unsettled" not in file.version and local_version(path) != file.version:
            raise PassingFault(f"{file.shown} changed while it was being read.")


def _open_file(path: Path, origin: str, options: ReadOptions) -> Table:
    try:
        with path.open("rb") as file:
            start = file.read(8)
    except PermissionError:
        raise InputError(f"{origin} cannot be read: permission denied.") from None
    suffix = Path(origin).suffix.lower()
    if not start:
        raise InputError(f"{origin} is empty.")
    if suffix in _UNREAD:
        raise InputError(f"{origin}: {suffix} files are not read; save it as CSV or Parquet.")
    if start.startswith(b"PAR1\x15") or suffix in (".parquet", ".pq"):
        return open_parquet(path, origin)
    if start.startswith(b"\x93NUMPY") or suffix in (".npy", ".npz"):
        is_archive = start.startswith(b"PK")
        return open_npz(path, origin, options.sheet) if is_archive else open_npy(path, origin)
    # Many programs give a text file the suffix .xls.
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) or suffix in set(_WORKBOOKS) - {
        ".xls"
    }:
        return open_workbook(path, origin, options)
    return open_text(path, origin, options)


@contextmanager
def _downloaded(file: SourceFile) -> Iterator[Path]:
    location = Location(file.url)
    with tempfile.NamedTemporaryFile(prefix="mllkde-") as copy:
        with location.os_errors():
            found = location.objects.get(location.key)
            if found.meta["e_tag"] not in (file.version, None):
                raise PassingFault(f"{file.shown} changed while it was being read.")
            for chunk in found.stream():
                copy.write(chunk)
        copy.flush()
        yield Path(copy.name)


def _with_partitions(table: Table, file: SourceFile) -> Table:
    keys = {key: value for key, value in file.partitions if key not in table.written_names}
    if not keys:
        return table
    plain = table.blocks

    def constants(count: int) -> list[pa.Array]:
        return [pa.repeat(value, count) for value in keys.values()]

    def widened(task: Callable[[], Block]) -> Block:
        block = task()
        return Block(block.columns + constants(len(block.rows)), block.rows)

    def blocks(numeric: Collection[int]) -> Iterator[Callable[[], Block]]:
        return (partial(widened, task) for task in plain(numeric))

    table.written_names = table.written_names + list(keys)
    table.sample = table.sample + constants(len(table.sample[0]))
    table.blocks = blocks
    return table
