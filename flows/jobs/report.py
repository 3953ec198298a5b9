"""One run as a page that needs nothing else."""

from flows.job import Job
from flows.reporting.densities import class_densities
from flows.reporting.page import Contents, render
from flows.settings.report import ReportSettings
from storage.location import Location
from storage.runs.catalogue import find_run
from storage.tables.destination import check_destination, replacing


def report(settings: ReportSettings, job: Job) -> str:
    """Write one run's plots, tables and settings as a single HTML file, and give its path."""
    check_destination(settings.out)
    run = job.stage("Find the run", find_run, job.store, settings.run)
    contents = job.stage("Read the run", Contents.of, run)
    densities = job.stage("Fit the classes' densities", class_densities, job.store, run)
    page = job.stage("Draw the page", render, contents, densities)
    job.stage("Write the page", _write, page, settings.out)
    job.notice(f"Wrote {settings.out}, on run {run.id}.")
    return Location.of(settings.out).url


def _write(page: str, path: str) -> None:
    with replacing(path) as file:
        file.write(page.encode())
