from flows.cli.listing import store_to_list
from flows.cli.options import Format, with_settings
from flows.cli.output import print_records
from flows.settings.base import Stored
lazy from storage.models import list_models


@with_settings
def models(settings: Stored, format: Format = "table") -> None:
    """List the stored models."""
    print_records(list_models(store_to_list(settings)), format)
