"""NumPy's `.npy` and `.npz` files, and Zarr arrays and groups."""

import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
lazy import zarr
lazy from obstore.store import S3Store

from kde_tasks.blocks import Array, Rows
from kde_tasks.blocks.rows import cut
from kde_tasks.errors import InputError
from storage.location import Location
from storage.tables.cells import from_numpy
from storage.tables.names import listed
from storage.tables.table import Block, Table, block_rows, check_width, table_of

_LABELS = ("y", "labels", "targets")


def open_npy(path: Path, origin: str) -> Table:
    try:
        array = np.load(path, mmap_mode="r")
    except ValueError, EOFError:
        raise InputError(_unreadable(origin)) from None
    return array_table(origin, {"": _Mapped(path, array.shape, array.dtype)})


def open_npz(path: Path, origin: str, wanted: str | None) -> Table:
    try:
        with path.open("rb") as raw, np.load(raw) as file:
            arrays = {name: file[name] for name in _wanted(file.files, wanted, origin)}
    except InputError:
        raise
    except ValueError, EOFError, zipfile.BadZipFile, zlib.error:
        raise InputError(_unreadable(origin)) from None
    return _joined(origin, arrays, wanted, {})


def open_zarr(location: Location, origin: str, wanted: str | None) -> Table:
    objects = location.objects
    if isinstance(objects, S3Store):
        store = zarr.storage.ObjectStore(objects, read_only=True)
        place: dict[str, Any] = {"store": store, "path": location.key}
    else:
        place = {"store": location.url}
    try:
        with location.os_errors():
            node = zarr.open(mode="r", **place)
            members = {"": node} if isinstance(node, zarr.Array) else dict(sorted(node.arrays()))
    except ValueError, KeyError, TypeError:
        raise InputError(f"{origin} has damaged Zarr metadata.") from None
    axes = {name: _dimensions(array) for name, array in members.items()}
    # An array that is named after its own axis is one of xarray's coordinates.
    coordinates = [name for name in members if axes[name] == (name,)]
    chosen = _wanted([name for name in members if name not in coordinates], wanted, origin)
    names = {
        name: [str(value) for value in np.asarray(members[axes[name][1]][:])]
        for name in chosen
        if len(axes[name]) == 2 and axes[name][1] in coordinates
    }
    arrays = {name: _Chunked(members[name], location, origin) for name in chosen}
    return _joined(origin, arrays, wanted, names)


def array_table(
    origin: str, arrays: Mapping[str, Rows], names: Mapping[str, list[str]] | None = None
) -> Table:
    """Equally long arrays side by side. `names` has those of a 2-D array's columns, if known."""
    written: list[str] = []
    for name, array in arrays.items():
        if len(array.shape) not in (1, 2) or array.dtype.kind == "c":
            raise InputError(
                f"{origin} holds a {array.dtype} array of shape {array.shape}; "
                "a table is real numbers in rows and columns."
            )
        check_width(array.shape[-1] if len(array.shape) == 2 else 1, origin)
        if array.dtype.names:
            written += array.dtype.names
        elif len(array.shape) == 1 or (array.shape[1] == 1 and name not in (names or {})):
            written.append(name or "column1")
        else:
            stem = f"{name}_" if name else "column"
            numbered = [f"{stem}{place}" for place in range(1, array.shape[1] + 1)]
            written += (names or {}).get(name, numbered)

    def block(rows: slice) -> Block:
        columns = [column for array in arrays.values() for column in _columns(array[rows])]
        return Block.numbered([from_numpy(column) for column in columns], rows.start + 1)

    def blocks(numeric: Collection[int]) -> Iterator[Callable[[], Block]]:
        size = block_rows(len(written))
        # Whole chunks, so that each is unpacked once, unless they are huge.
        chunk = max(getattr(array, "chunk_rows", 1) for array in arrays.values())
        size = min(-(-size // chunk) * chunk, 16 * size)
        count = next(iter(arrays.values())).shape[0]
        return (partial(block, rows) for rows in cut(count, size))

    return table_of(origin, written, blocks)


def _joined(
    origin: str, arrays: Mapping[str, Rows], wanted: str | None, names: dict[str, list[str]]
) -> Table:
    arrays = {name: array for name, array in arrays.items() if array.shape}
    wide = [name for name, array in arrays.items() if array.shape[1:] not in ((), (1,))]
    lengths = {arrays[name].shape[0] for name in wide or arrays}
    if len(lengths) != 1 or (len(wide) > 1 and wanted is None):
        shapes = ", ".join(f"{name!r} {array.shape}" for name, array in arrays.items())
        raise InputError(
            f"{origin} has {shapes or 'no array'}; name equally long ones with --sheet X,y."
        )
    kept = {name: array for name, array in arrays.items() if array.shape[0] in lengths}
    table = array_table(origin, kept, names)
    table.label = next((name for name in kept if wide and name.lower() in _LABELS), None)
    if len(kept) < len(arrays):
        others = listed(name for name in arrays if name not in kept)
        table.notices.append(f"Left out the arrays of another length in {origin}: {others}.")
    return table


def _wanted(names: list[str], wanted: str | None, origin: str) -> list[str]:
    chosen = names if wanted is None else [name.strip() for name in wanted.split(",")]
    for name in set(chosen) - set(names):
        raise InputError(f"{origin} has no array {name!r}; it has {listed(names)}.")
    return chosen


def _columns(values: Array) -> list[Array]:
    if values.dtype.names:
        return [values[name] for name in values.dtype.names]
    if values.dtype.kind == "T":
        values = values.astype(object)
    elif values.dtype.kind == "f" and values.dtype.itemsize not in (4, 8):
        values = values.astype(np.float64)
    return [values] if values.ndim == 1 else list(np.ascontiguousarray(values.T))


def _dimensions(array: Any) -> tuple[str, ...]:
    named = getattr(array.metadata, "dimension_names", None)
    return tuple(named or array.attrs.get("_ARRAY_DIMENSIONS", ()))


def _unreadable(origin: str) -> str:
    return f"{origin} is truncated or damaged, or holds Python objects, which are never loaded."


@dataclass(frozen=True)
class _Mapped:
    """Mapped afresh for each block, so that the pages that were read don't stay resident."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, rows: slice) -> Array:
        return np.load(self.path, mmap_mode="r")[rows]


class _Chunked:
    def __init__(self, array: Any, location: Location, origin: str) -> None:
        self._array, self._location, self._origin = array, location, origin
        self.shape, self.dtype = array.shape, array.dtype
        self.chunk_rows = array.chunks[0] if array.shape else 1

    def __getitem__(self, rows: slice) -> Array:
        try:
            with self._location.os_errors():
                values = self._array[rows]
        except ValueError, RuntimeError:
            raise InputError(f"{self._origin} has a truncated or damaged chunk.") from None
        return _unpacked(values, self._array.attrs)


def _unpacked(values: Array, attributes: Mapping[str, Any]) -> Array:
    """xarray may store numbers as scaled integers, with a special one for gaps."""
    if values.dtype.kind not in "iu" or {"scale_factor", "_FillValue"}.isdisjoint(attributes):
        return values
    scaled = values * float(attributes.get("scale_factor", 1)) + attributes.get("add_offset", 0)
    return np.where(values == attributes.get("_FillValue"), np.nan, scaled)
