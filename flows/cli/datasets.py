from flows.cli.options import Format, with_settings
from flows.cli.output import print_records
from flows.settings.base import Stored


@with_settings
def datasets(settings: Stored, format: Format = "table") -> None:
    """List the stored datasets."""
    from storage import open_store
    from storage.datasets import list_datasets

    print_records(list_datasets(open_store(settings.store)), format)
