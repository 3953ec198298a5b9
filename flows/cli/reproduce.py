from flows.cli.options import with_settings
from flows.cli.output import print_records
from flows.settings.reproduce import ReproduceSettings
from flows.text import printable
lazy from flows.jobs.reproduce import reproduce as job
lazy from flows.launch import launch


@with_settings
def reproduce(settings: ReproduceSettings) -> None:
    """Rerun one of the two papers' experiments, and write its figures and tables."""
    for table in launch(job, settings).tables:
        if table.printed:
            print(table.title, end="\n\n")
            print_records(table.records, "table")
            print("", *map(printable, table.notes), sep="\n", end="\n\n" if table.notes else "\n")
