from flows.cli.options import with_settings
from flows.settings.models import ScoreSettings


@with_settings
def score(settings: ScoreSettings) -> None:
    """Add each row's log-density to a table and, if the model has classes, its class."""
    from flows.jobs.score import score as job
    from flows.launch import launch

    launch(job, settings)
