from flows.cli.options import with_settings
from flows.settings.models import SampleSettings


@with_settings
def sample(settings: SampleSettings) -> None:
    """Draw new rows from a model, in the data's own columns and units."""
    from flows.jobs.sample import sample as job
    from flows.launch import launch

    launch(job, settings)
