from flows.cli.options import with_settings
from flows.settings.report import ReportSettings


@with_settings
def report(settings: ReportSettings) -> None:
    """Write one run's plots, tables and settings as a single HTML file."""
    from flows.jobs.report import report as job
    from flows.launch import launch

    launch(job, settings)
