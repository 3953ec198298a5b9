from flows.cli.options import with_settings
from flows.settings.models import BandwidthsSettings


@with_settings
def bandwidths(settings: BandwidthsSettings) -> None:
    """Write a record for each of a model's kernels: row, class, set, weight, centre, H, tail."""
    from flows.jobs.bandwidths import bandwidths as job
    from flows.launch import launch

    launch(job, settings)
