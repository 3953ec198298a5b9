from flows.cli.listing import store_to_list
from flows.cli.options import Format, with_settings
from flows.cli.output import print_records
from flows.settings.base import Stored
lazy from storage.datasets import list_datasets


@with_settings
def datasets(settings: Stored, format: Format = "table") -> None:
    """List the stored datasets."""
    print_records(list_datasets(store_to_list(settings)), format)
