"""The store of datasets, models, runs and results."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
lazy from importlib.metadata import version

lazy import pandas as pd

from kde_tasks.errors import InputError
from storage.location import Location
lazy from storage.models import StoredModel, open_model
lazy from storage.runs import queries
lazy from storage.runs.queries import read_runs, read_table
lazy from storage.workspace import ZarrWorkspace

FORMAT = 1
MARKER = "mllkde-store.json"
DEFAULT_STORE = "mllkde-store"


def open_store(place: str | os.PathLike[str] | Location | None = None) -> Store:
    """Open a folder or `s3://` prefix; by default MLLKDE_STORE, or ./mllkde-store.

    Opening writes nothing, and a store that doesn't exist yet is empty.
    """
    store = Store(Location.of(place or os.environ.get("MLLKDE_STORE") or DEFAULT_STORE))
    store.check()
    return store


@dataclass(frozen=True)
class Store:
    location: Location

    def check(self) -> None:
        """Refuse a newer format, and a folder of other files, which `delete` could harm."""
        if self.location.is_local and Path(self.location.url).is_file():
            raise InputError(f"The store {self.location} is a file; give a folder.")
        names = [name for name in self.location.names() if not name.startswith((".", "lost+"))]
        try:
            marker = (self.location / MARKER).read_json()
            found, writer = int(marker["format"]), marker["written_by"]
        except FileNotFoundError:
            if names:
                raise InputError(
                    f"{self.location} holds other files and is not a store; "
                    "give --store a new or empty folder."
                ) from None
            return
        except ValueError, KeyError, TypeError:
            raise InputError(f"{self.location / MARKER} is damaged.") from None
        if found > FORMAT:
            raise InputError(
                f"The store {self.location} has format {found}, from mllkde {writer}; "
                f"this version reads format {FORMAT}. Upgrade mllkde."
            )

    def exists(self) -> bool:
        return (self.location / MARKER).exists()

    def create(self) -> None:
        """Call this before writing anything. It does nothing to a store that exists."""
        if not self.exists():
            (self.location / MARKER).write_json({"format": FORMAT, "written_by": package_version()})

    def results(self, run: str | None = None, **filters: Any) -> pd.DataFrame:
        """The cells of every run, or of one (an id, or `last`).

        A filter is a column and its value or values, as in `method=["lcv", "mll"]`.
        The column `class` is spelt `classes`.
        """
        allowed = {
            "class" if name == "classes" else name: list(v) if isinstance(v, list | tuple) else [v]
            for name, v in filters.items()
        }
        return read_table(self, "results", run, allowed).to_pandas()

    def runs(self) -> pd.DataFrame:
        """Each run's state, progress and settings, oldest first."""
        return read_runs(self).to_pandas()

    def sql(self, query: str, run: str | None = None) -> pd.DataFrame:
        """Query `results`, `runs` and the runs' other tables in DuckDB's SQL."""
        return queries.query(self, query, run).to_pandas()

    def model(self, name: str) -> StoredModel:
        """The stored model of this name."""
        return open_model(self, name)

    def workspace(self, key: str) -> ZarrWorkspace:
        """The blocks of one computation. The key is a digest of all that decides its answer."""
        self.create()
        return ZarrWorkspace(self.location / "work" / key)

    @contextmanager
    def probe(self) -> Iterator[Location]:
        """A passing file, by which another process can show that it sees this very store."""
        folder = Path(self.location.url)
        new_folder = self.location.is_local and not folder.exists()
        file = self.location / f".probe-{uuid.uuid4().hex}"
        file.write(b"")
        try:
            yield file
        finally:
            file.delete()
            if new_folder:
                with suppress(OSError):
                    folder.rmdir()


def package_version() -> str:
    return version("mllkde")
