"""Which datasets a store has, under which names, and what each was read from."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from kde_tasks.errors import InputError
from storage.arrays import METADATA, read_attributes
from storage.datasets.dataset import Dataset, with_tuples
from storage.datasets.saving import digest_of
from storage.location import Location
from storage.store import Store
from storage.tables.options import ReadOptions

READER_VERSION = 1
"""Raise it when the same file would be read differently, so that earlier readings lapse."""


@dataclass
class FileRecord:
    url: str
    version: str
    read: int = 0
    """Rows of values, kept or not."""
    left_out: dict[str, int] = field(default_factory=dict)
    gaps: dict[str, int] = field(default_factory=dict)
    runs: dict[str, Any] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Reading:
    """What some sources gave under some options, when they were last read."""

    sources: list[str]
    options: ReadOptions
    digest: str
    name: str
    notices: list[str]
    files: list[FileRecord]
    layout: dict[str, Any]

    @classmethod
    def load(cls, place: Location) -> Reading | None:
        try:
            found = place.read_json()
        except FileNotFoundError:
            return None
        options = with_tuples(found["options"])
        files = [FileRecord(**file) for file in found["files"]]
        return cls(**found | {"options": ReadOptions(**options), "files": files})

    def save(self, place: Location) -> None:
        place.write(json.dumps(asdict(self)).encode())

    def dataset(self, store: Store) -> Dataset | None:
        """None if it has been deleted."""
        try:
            stored = _open(store, self.digest)
        except FileNotFoundError:
            return None
        causes = ("missing", "filtered", "duplicate")
        return replace(
            stored,
            name=self.name,
            source=", ".join(self.sources),
            options=self.options,
            notices=tuple(self.notices),
            left_out={key: sum(file.left_out.get(key, 0) for file in self.files) for key in causes},
        )


def reading_place(store: Store, sources: list[str], options: ReadOptions) -> Location:
    key = digest_of([READER_VERSION, sources, asdict(options)])
    return store.location / "sources" / f"read-{key}.json"


def name_place(store: Store, name: str) -> Location:
    return store.location / "sources" / f"named-{digest_of(name)}.json"


def open_dataset(store: Store, name: str) -> Dataset:
    """By the name that `ingest` gave it, or by its digest."""
    found = find_dataset(store, name)
    if found is None:
        raise InputError(f"The store {store.location} has no dataset {name!r}.")
    return found


def find_dataset(store: Store, name: str) -> Dataset | None:
    if reading := Reading.load(name_place(store, name)):
        return reading.dataset(store)
    if len(name) == 32 and name.isalnum():
        with suppress(FileNotFoundError):
            return _open(store, name)
    return None


def list_datasets(store: Store) -> list[dict[str, Any]]:
    """A record for each name, and for each dataset that was read without one; oldest first."""
    names: dict[str, list[str]] = {}
    for reading in _readings(store, "named-").values():
        names.setdefault(reading.digest, []).append(reading.name)
    records = []
    for digest in (store.location / "datasets").names():
        files = (store.location / "datasets" / digest).files()
        with suppress(FileNotFoundError, StopIteration):
            dataset = _open(store, digest)
            record = {
                "named": digest in names,
                "created": next(file.modified for file in files if file.path == METADATA),
                "rows": dataset.count,
                "columns": len(dataset.columns),
                "classes": len(dataset.labels),
                "bytes": sum(file.size for file in files),
                "digest": digest,
            }
            records += [{"name": name} | record for name in names.get(digest, [dataset.name])]
    return sorted(records, key=lambda record: (record["created"], record["name"]))


def delete_dataset(store: Store, name: str) -> None:
    """Remove a name, or the unnamed datasets that are listed under it or have that digest.

    Rows stay for as long as another name refers to them.
    """
    records = list_datasets(store)
    chosen = [it for it in records if it["named"] and it["name"] == name] or [
        it for it in records if name in (it["name"], it["digest"])
    ]
    if not chosen:
        raise InputError(f"The store {store.location} has no dataset {name!r}.")
    for record in chosen:
        if record["named"]:
            name_place(store, record["name"]).delete()
    kept = {reading.digest for reading in _readings(store, "named-").values()}
    doomed = {record["digest"] for record in chosen} - kept
    for digest in doomed:
        folder = store.location / "datasets" / digest
        (folder / METADATA).delete()
        folder.delete_folder()
    for place, reading in _readings(store, "read-").items():
        if reading.digest in doomed:
            place.delete()


def _open(store: Store, digest: str) -> Dataset:
    location = store.location / "datasets" / digest
    return Dataset.described(location, read_attributes(location))


def _readings(store: Store, prefix: str) -> dict[Location, Reading]:
    folder = store.location / "sources"
    places = [folder / name for name in folder.names() if name.startswith(prefix)]
    return {place: reading for place in places if (reading := Reading.load(place))}
