from flows.cli.options import Format, with_settings
from flows.cli.output import print_records
from flows.settings.models import IngestSettings
lazy from flows.jobs.ingest import ingest as job
lazy from flows.launch import launch


@with_settings
def ingest(settings: IngestSettings, format: Format = "table") -> None:
    """Check tables and store them as a dataset, which other commands take by its name."""
    dataset = launch(job, settings)
    record = {
        "name": dataset.name,
        "rows": dataset.count,
        "columns": len(dataset.columns),
        "classes": len(dataset.labels),
        "digest": dataset.digest,
    }
    print_records([record], format)
