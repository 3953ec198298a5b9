"""What the commands that only read a store share."""

import typer

from flows.settings.base import Stored
from flows.text import printable
lazy from storage import Store, open_store


def store_to_list(settings: Stored) -> Store:
    """A mistyped place would look like an empty store, so that gets a notice."""
    store = open_store(settings.store)
    if not store.exists():
        typer.echo(printable(f"There is no store at {store.location} yet."), err=True)
    return store
