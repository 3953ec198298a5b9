from flows.cli.options import with_settings
from flows.settings.models import BandwidthsSettings
lazy from flows.jobs.bandwidths import bandwidths as job
lazy from flows.launch import launch


@with_settings
def bandwidths(settings: BandwidthsSettings) -> None:
    """Write a record for each of a model's kernels: row, class, set, weight, centre, H, tail."""
    launch(job, settings)
