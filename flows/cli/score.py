from flows.cli.options import with_settings
from flows.settings.models import ScoreSettings
lazy from flows.jobs.score import score as job
lazy from flows.launch import launch


@with_settings
def score(settings: ScoreSettings) -> None:
    """Add each row's log-density to a table and, if the model has classes, its class."""
    launch(job, settings)
