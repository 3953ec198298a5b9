"""From what a user names to a stored dataset, reading no more than has changed."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from kde_tasks.blocks import Array
from kde_tasks.errors import InputError
from storage.datasets.catalogue import Reading, find_dataset, name_place, reading_place
from storage.datasets.dataset import Dataset, Outline
from storage.datasets.saving import save_dataset
from storage.datasets.spool import Spool
from storage.store import Store
from storage.tables.options import ONE_CLASS, ReadOptions
from storage.tables.sources import list_sources, resolve
lazy from storage.datasets.gathering import Earlier, gather

Check = Callable[[Outline], None]
Progress = Callable[[int, int], None]

_DEPENDS_ON_TIME = re.compile(
    r"current_|localtime|timestamp\s*\(\s*\)|\b(now|today|age|ago|random|\w*uuid\w*)\s*\(", re.I
)


def ingest(
    store: Store,
    sources: Sequence[str],
    options: ReadOptions,
    name: str | None = None,
    check: Check | None = None,
    progress: Progress | None = None,
) -> Dataset:
    """Nothing is written until all of the input is known to be good and `check` has passed.

    With a `name`, the dataset can later be given by it. `progress` hears of files done and due.
    """
    if name is not None:
        check_name(name, "dataset")
    check = check or (lambda outline: None)
    stored = stored_dataset(store, sources, options)
    if stored is not None:
        check(stored)
        reading = Reading.load(name_place(store, sources[0]))
        reading = reading or Reading(list(sources), options, stored.digest, stored.name, [], [], {})
    else:
        options = remembered_options(store, sources, options)
        reading = _read(store, sources, options, name, check, progress)
    if name is not None:
        reading = replace(reading, name=name)
        reading.save(name_place(store, name))
    dataset = reading.dataset(store)
    if dataset is None:
        raise OSError(f"The dataset {reading.name!r} was deleted while it was being read.")
    return dataset


def ingest_arrays(
    store: Store, name: str, x: Array, columns: Sequence[str], labels: Sequence[str] | None = None
) -> Dataset:
    """Store finite rows that were made rather than read."""
    texts, codes = np.unique(
        [ONE_CLASS] * len(x) if labels is None else labels, return_inverse=True
    )
    with Spool(len(columns)) as spool:
        spool.add(np.asarray(x, np.float64), codes, texts.tolist(), source_row=np.arange(len(x)))
        spool.sort()
        outline = Outline(tuple(columns), tuple(spool.labels), tuple(spool.counts))
        dataset = save_dataset(store, spool, outline, name, ["label"] * (labels is not None), None)
    return replace(dataset, source=name)


def stored_dataset(store: Store, sources: Sequence[str], options: ReadOptions) -> Dataset | None:
    """The dataset that the sources name, unless a file or folder has that name too."""
    if len(sources) != 1 or "://" in sources[0] or _is_path(sources[0]):
        return None
    found = find_dataset(store, sources[0])
    if found is not None and options not in (ReadOptions(), found.options):
        raise InputError(
            f"{sources[0]!r} is a stored dataset, so its columns and rows are settled; "
            "give no reading options, or give the file."
        )
    return found


def remembered_options(store: Store, sources: Sequence[str], options: ReadOptions) -> ReadOptions:
    """After `ingest beans --name beans --label x`, the bare word `beans` keeps its label."""
    named = Reading.load(name_place(store, sources[0])) if len(sources) == 1 else None
    if named is None or not _is_path(sources[0]):
        return options
    if named.sources != [resolve(sources[0])]:
        raise InputError(
            f"{sources[0]!r} is both a path and a stored dataset; "
            f"write ./{sources[0]} for the one, or {named.digest} for the other."
        )
    return named.options if options == ReadOptions() else options


def check_name(name: str, kind: str) -> None:
    reserved = re.match(r"example:|known:|\w+://|\.{0,2}/", name)
    if not (name.strip() and name.isprintable() and len(name) <= 200) or reserved:
        raise InputError(f"{name!r} cannot name a {kind}: give up to 200 characters, and no path.")


def _read(
    store: Store,
    sources: Sequence[str],
    options: ReadOptions,
    name: str | None,
    check: Check,
    progress: Progress | None,
) -> Reading:
    listing = list_sources(sources)
    resolved = [resolve(source) for source in sources]
    place = reading_place(store, resolved, options)
    earlier = None if _DEPENDS_ON_TIME.search(options.where or "") else Reading.load(place)
    dataset = earlier.dataset(store) if earlier else None
    versions = [(file.url, file.version) for file in listing.files]
    if earlier and dataset and versions == [(file.url, file.version) for file in earlier.files]:
        check(dataset)
        return replace(earlier, notices=listing.notices + earlier.notices)

    reusable = Earlier(earlier, dataset) if earlier and dataset else None
    with gather(listing.files, options, reusable, progress) as found:
        layout, spool = found.layout, found.spool
        outline = Outline(tuple(layout.features), tuple(spool.labels), tuple(spool.counts))
        check(outline)
        own_name = _default_name(resolved[0])
        saved = save_dataset(store, spool, outline, name or own_name, layout.labels, layout.group)
    reading = Reading(
        resolved, options, saved.digest, own_name, found.notices(), found.files, vars(layout)
    )
    reading.save(place)
    return replace(reading, notices=listing.notices + reading.notices)


def _default_name(source: str) -> str:
    parts = [part for part in PurePosixPath(source).parts if set(part).isdisjoint("*?")]
    return re.sub(r"(?<=.)(\.[A-Za-z]\w*)?\.(gz|bz2|xz)$|(?<=.)\.[A-Za-z]\w*$", "", parts[-1])


def _is_path(source: str) -> bool:
    try:
        return Path(source).expanduser().exists()
    except OSError, RuntimeError:
        return False
