"""Zarr arrays that are cut along their rows only, and not compressed.

Zarr writes their metadata. A chunk is then just its rows' bytes, so any range of rows is read
straight into place, and a missing chunk is an error instead of Zarr's silent zeros.
"""

import json
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np
lazy import zarr

from kde_tasks.blocks import Array, Rows
from kde_tasks.blocks.rows import TILE_ROWS, cut
from storage.location import Location

METADATA = "zarr.json"
CHUNK_BYTES = 2**23
REQUESTS, REQUEST_BYTES = 8, 2**20
"""How many reads of S3 go on at once, and the most that one takes to gather scattered rows."""


@dataclass(frozen=True)
class ZarrRows:
    """The address of a stored array, or of a range of its rows. It pickles small."""

    location: Location
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunk_rows: int
    first: int = 0
    """The stored row that is row 0 here."""

    @classmethod
    def open(cls, location: Location) -> ZarrRows:
        found = (location / METADATA).read_json()
        chunk_rows = found["chunk_grid"]["configuration"]["chunk_shape"][0]
        return cls(location, tuple(found["shape"]), np.dtype(found["data_type"]), chunk_rows)

    def __len__(self) -> int:
        return self.shape[0]

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        return "ZarrRows", self.location.url, self.shape, self.dtype.name, self.first

    def __getitem__(self, rows: slice) -> Array:
        start, stop = self._stored_range(rows)
        out = np.empty((stop - start, *self.shape[1:]), self.dtype)

        def read(number: int) -> None:
            offset = number * self.chunk_rows
            first, last = max(start, offset), min(stop, offset + self.chunk_rows)
            target = _bytes(out[first - start : last - start])
            self._read(self._chunk(number), target, (first - offset) * self.row_bytes)

        if out.size:
            self._for_each(read, range(start // self.chunk_rows, -(-stop // self.chunk_rows)))
        return out

    def take(self, index: Array, axis: Literal[0] = 0) -> Array:
        """As NumPy's `take`, reading little but the rows that are wanted."""
        out = np.empty((index.size, *self.shape[1:]), self.dtype)

        def read(places: Array) -> None:
            rows = within[places]
            first, count = int(rows.min()), int(np.ptp(rows)) + 1
            chunk = self._chunk(int(numbers[places[0]]))
            content = self._view(chunk, first * self.row_bytes, count * self.row_bytes)
            span = np.frombuffer(content, self.dtype).reshape(count, *self.shape[1:])
            out[places] = span.take(rows - first, axis=0)

        if out.size:
            wanted = index.ravel().astype(np.int64)
            if not -len(self) <= wanted.min() <= wanted.max() < len(self):
                raise IndexError(f"There are only {len(self):,} stored rows.")
            wanted[wanted < 0] += len(self)
            numbers, within = np.divmod(wanted + self.first, self.chunk_rows)
            reads = numbers
            if not self.location.is_local:
                per_chunk = 1 + self.chunk_rows * self.row_bytes // REQUEST_BYTES
                reads = numbers * per_chunk + within * self.row_bytes // REQUEST_BYTES
            self._for_each(read, _places_of_equals(reads))
        return out.reshape(*index.shape, *self.shape[1:])

    def part(self, rows: slice) -> ZarrRows:
        """The address of a range of these rows. Nothing is read."""
        start, stop = self._stored_range(rows)
        return replace(self, shape=(stop - start, *self.shape[1:]), first=start)

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def write_chunk(self, number: int, rows: Array) -> None:
        """Store one chunk's rows. Only the last chunk may be short."""
        if len(rows) < self.chunk_rows:
            padding = [(0, self.chunk_rows - len(rows))] + [(0, 0)] * (rows.ndim - 1)
            rows = np.pad(rows, padding)
        self._chunk(number).write(_bytes(np.ascontiguousarray(rows, self.dtype)))

    def write_metadata(
        self, dimensions: Sequence[str] | None = None, attributes: dict[str, Any] | None = None
    ) -> None:
        """Describe the array, before or after its chunks are written."""
        names = None if dimensions is None else tuple(dimensions)
        described = _metadata(self.shape, self.dtype, self.chunk_rows, names)
        (self.location / METADATA).write_json(described | {"attributes": attributes or {}})

    def _stored_range(self, rows: slice) -> tuple[int, int]:
        start, stop, step = rows.indices(self.shape[0])
        if step != 1:
            raise IndexError("Stored rows are read in consecutive ranges.")
        return self.first + start, self.first + max(start, stop)

    def _chunk(self, number: int) -> Location:
        return Location(f"{self.location}/c.{number}" + ".0" * (len(self.shape) - 1))

    def _read(self, chunk: Location, target: memoryview, start: int) -> None:
        chunk.read_into(target, start)

    def _view(self, chunk: Location, start: int, length: int) -> memoryview:
        return chunk.view(start, length)

    def _for_each(self, read: Callable[[Any], None], parts: Sequence[Any]) -> None:
        """S3 answers slowly, but many requests at once."""
        if self.location.is_local or len(parts) == 1:
            for part in parts:
                read(part)
        else:
            with ThreadPoolExecutor(REQUESTS) as pool:
                list(pool.map(read, parts))


def chunk_rows_for(row_bytes: int, count: int | None = None) -> int:
    """A power of two that gives chunks of a few megabytes, or all `count` rows if fewer."""
    rows = max(TILE_ROWS, 2 ** int(math.log2(CHUNK_BYTES / max(row_bytes, 1))))
    return rows if count is None else max(1, min(rows, count))


def save_array(
    location: Location,
    rows: Rows,
    dimensions: Sequence[str] | None = None,
    attributes: dict[str, Any] | None = None,
) -> ZarrRows:
    """Copy an array of numbers into the store, a chunk at a time."""
    count = rows.shape[0]
    size = chunk_rows_for(math.prod(rows.shape[1:]) * rows.dtype.itemsize, count)
    saved = ZarrRows(location, tuple(rows.shape), rows.dtype, size)
    for number, block in enumerate(cut(count, size)):
        saved.write_chunk(number, rows[block])
    saved.write_metadata(dimensions, attributes)
    return saved


def save_group(location: Location, attributes: dict[str, Any] | None = None) -> None:
    """Make a folder a Zarr group. It is one file, so it can serve as a completion marker."""
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes or {}}
    (location / METADATA).write_json(group)


def read_attributes(location: Location) -> dict[str, Any]:
    return (location / METADATA).read_json().get("attributes", {})


@lru_cache
def _metadata(
    shape: tuple[int, ...], dtype: np.dtype[Any], chunk_rows: int, names: tuple[str, ...] | None
) -> dict[str, Any]:
    """Zarr takes milliseconds over this, and a fit has many stages of one shape."""
    made: dict[str, Any] = {}
    zarr.create_array(
        made,
        shape=shape,
        dtype=dtype,
        chunks=(chunk_rows, *(max(size, 1) for size in shape[1:])),
        compressors=None,
        chunk_key_encoding={"name": "default", "separator": "."},
        dimension_names=names,
        zarr_format=3,
    )
    return json.loads(made[METADATA].to_bytes())


def _places_of_equals(values: Array) -> list[Array]:
    # NumPy sorts 16-bit integers in linear time.
    order = np.argsort(values.astype(np.min_scalar_type(values.max())), kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order])) + 1)


def _bytes(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data
