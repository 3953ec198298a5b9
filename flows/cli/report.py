from flows.cli.options import with_settings
from flows.settings.report import ReportSettings
lazy from flows.jobs.report import report as job
lazy from flows.launch import launch


@with_settings
def report(settings: ReportSettings) -> None:
    """Write one run's plots, tables and settings as a single HTML file."""
    launch(job, settings)
