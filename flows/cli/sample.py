from flows.cli.options import with_settings
from flows.settings.models import SampleSettings
lazy from flows.jobs.sample import sample as job
lazy from flows.launch import launch


@with_settings
def sample(settings: SampleSettings) -> None:
    """Draw new rows from a model, in the data's own columns and units."""
    launch(job, settings)
