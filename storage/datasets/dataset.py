"""A stored dataset: one Zarr group, whose rows are sorted by class."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from storage.arrays import ZarrRows
from storage.location import Location
from storage.tables.options import ReadOptions

MAX_CLASSES = 10_000


@dataclass(frozen=True)
class Outline:
    """What is known of a dataset before it is stored."""

    columns: tuple[str, ...]
    labels: tuple[str, ...]
    counts: tuple[int, ...]


@dataclass(frozen=True)
class ClassRows:
    """The address of one class's rows, in the order of the files."""

    label: str
    start: int
    count: int
    digest: str
    """Of its own values and groups, and of nothing else."""
    x: ZarrRows
    group_keys: ZarrRows | None
    """A digest of each row's group, which is the same in every class."""
    source_rows: ZarrRows
    """Each row's place among all the rows of values in the files, from 0."""


@dataclass(frozen=True)
class Dataset(Outline):
    location: Location
    digest: str
    class_digests: tuple[str, ...]
    label_columns: tuple[str, ...]
    group_column: str | None
    chunk_rows: int
    name: str
    source: str = ""
    options: ReadOptions = field(default_factory=ReadOptions)
    notices: tuple[str, ...] = ()
    left_out: dict[str, int] = field(default_factory=dict)
    """Rows, by cause: missing, filtered or duplicate."""

    @classmethod
    def described(cls, location: Location, attributes: dict[str, Any]) -> Dataset:
        """From the attributes of its Zarr group."""
        return cls(location=location, **with_tuples(attributes))

    @property
    def count(self) -> int:
        return sum(self.counts)

    @property
    def x(self) -> ZarrRows:
        return self.array("x", np.float64, len(self.columns))

    @property
    def group_keys(self) -> ZarrRows | None:
        return None if self.group_column is None else self.array("group")

    @property
    def source_rows(self) -> ZarrRows:
        return self.array("source_row")

    @cached_property
    def classes(self) -> dict[str, ClassRows]:
        x, groups, sources = self.x, self.group_keys, self.source_rows
        classes = {}
        start = 0
        for label, count, digest in zip(self.labels, self.counts, self.class_digests, strict=True):
            rows = slice(start, start + count)
            keys = None if groups is None else groups.part(rows)
            classes[label] = ClassRows(
                label, start, count, digest, x.part(rows), keys, sources.part(rows)
            )
            start += count
        return classes

    def array(self, name: str, dtype: type = np.int64, *row_shape: int) -> ZarrRows:
        """All the arrays are cut alike, so that their shapes need no look-up."""
        return ZarrRows(
            self.location / name, (self.count, *row_shape), np.dtype(dtype), self.chunk_rows
        )


def with_tuples(record: dict[str, Any]) -> dict[str, Any]:
    """JSON gives lists where a frozen dataclass had tuples."""
    return {key: tuple(it) if isinstance(it, list) else it for key, it in record.items()}
