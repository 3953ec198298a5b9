"""Write sorted rows to the store, under the digest of all that is written."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
lazy import zarr

from kde_tasks.blocks.rows import cut
from storage.arrays import METADATA, chunk_rows_for, save_group
from storage.datasets.dataset import Dataset, Outline
from storage.datasets.spool import Spool
from storage.location import Location
from storage.store import Store
from storage.tables.threads import in_order


def save_dataset(
    store: Store,
    spool: Spool,
    outline: Outline,
    name: str,
    labels: Sequence[str],
    group: str | None,
) -> Dataset:
    """Any number of writers may do this at once, since they write the same bytes."""
    count = sum(outline.counts)
    chunk_rows = chunk_rows_for(8 * len(outline.columns), count)
    chunks = cut(count, chunk_rows)
    class_digests, numbers_digest = _digests(spool, chunks)
    attributes = asdict(outline) | {
        "class_digests": class_digests,
        "label_columns": list(labels),
        "group_column": group,
        "chunk_rows": chunk_rows,
    }
    digest = digest_of([attributes, numbers_digest])
    attributes |= {"digest": digest, "name": name}
    dataset = Dataset.described(store.location / "datasets" / digest, attributes)
    if (dataset.location / METADATA).exists():
        return dataset
    store.create()
    arrays = {
        name: dataset.array(name, values.dtype.type, *values.shape[1:])
        for name, values in spool.read(slice(0, 1)).items()
    }

    def write(number: int) -> None:
        for name, values in spool.read(chunks[number]).items():
            arrays[name].write_chunk(number, values)

    list(in_order(write, range(len(chunks))))
    for array in arrays.values():
        array.write_metadata(("row", "column")[: len(array.shape)])
    save_texts(dataset.location / "column", outline.columns, "column")
    save_texts(dataset.location / "label", outline.labels, "label")
    save_group(dataset.location, attributes)
    return dataset


def save_texts(location: Location, texts: Sequence[str], dimension: str) -> None:
    """Names along a dimension, which xarray takes for its coordinates."""
    made: dict[str, Any] = {}
    zarr.create_array(
        made,
        data=np.array(texts, np.dtypes.StringDType()),
        chunks=(len(texts),),
        dimension_names=[dimension],
    )
    for key, content in made.items():
        (location / key).write(content.to_bytes())


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def _digests(spool: Spool, chunks: list[slice]) -> tuple[list[str], str]:
    """One for each class's values and groups, and one for every other number."""
    values = [hashlib.sha256() for _ in spool.labels]
    groups = [hashlib.sha256() for _ in spool.labels]
    numbers = hashlib.sha256()
    for arrays in in_order(spool.read, chunks):
        x, classes, keys = arrays.pop("x"), arrays.pop("class"), arrays.pop("group", None)
        codes, starts = np.unique(classes, return_index=True)
        for code, start, stop in zip(codes, starts, [*starts[1:], len(x)], strict=True):
            values[code].update(x[start:stop].data)
            if keys is not None:
                groups[code].update(keys[start:stop].data)
        for name in sorted(arrays):
            numbers.update(arrays[name].data)
    digests = [
        digest_of([count, own.hexdigest(), grouped.hexdigest()])
        for count, own, grouped in zip(spool.counts, values, groups, strict=True)
    ]
    return digests, numbers.hexdigest()
