"""The papers' experiments. Each is the function `run` in the module of its name."""

import importlib
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from flows.job import Job
from flows.jobs.reproduce.exhibits import Exhibit, Table
from flows.reporting.drawing import Plot
from flows.settings.reproduce import ReproduceSettings
from kde_tasks.errors import InputError
from storage.location import Location
from storage.tables.destination import check_destination, replacing
from storage.tables.sources import would_list
from storage.tables.writing import write_table


@dataclass(frozen=True)
class Reproduction:
    tables: list[Table]
    files: list[str]


def reproduce(settings: ReproduceSettings, job: Job) -> Reproduction:
    """Rerun one of the two papers' experiments, and write its figures and tables."""
    folder = Location.of(settings.out)
    _check_folder(folder, settings)
    exhibits = importlib.import_module(f"{__name__}.{settings.experiment}").run(settings, job)
    files = job.stage("Write the figures and tables", _write, exhibits, folder, settings.data)
    job.notice(f"Wrote {', '.join(file.rpartition('/')[2] for file in files)} in {folder}.")
    return Reproduction([exhibit for exhibit in exhibits if isinstance(exhibit, Table)], files)


def _check_folder(folder: Location, settings: ReproduceSettings) -> None:
    if would_list(settings.data or "", (folder / "table.csv").url):
        raise InputError(f"Tables in {settings.out} would become part of the input; change --out.")
    if folder.is_local:
        path = Path(folder.url)
        existing = next(place for place in (path, *path.parents) if place.exists())
        if not existing.is_dir():
            raise InputError(f"{existing} is a file; give --out a folder.")


def _write(exhibits: list[Exhibit], folder: Location, data: str | None) -> list[str]:
    if folder.is_local:
        Path(folder.url).mkdir(parents=True, exist_ok=True)
    paths = [
        (folder / f"{it.name}.{'png' if isinstance(it, Plot) else 'csv'}").url for it in exhibits
    ]
    for path in paths:
        check_destination(path, [data or ""])
    for exhibit, path in zip(exhibits, paths, strict=True):
        if isinstance(exhibit, Plot):
            with replacing(path) as file:
                file.write(exhibit.png(titled=True))
        else:
            write_table(pa.Table.from_pylist(exhibit.records), path)
    return paths
