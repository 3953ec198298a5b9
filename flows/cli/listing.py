"""What the commands that only read a store share."""

from typing import TYPE_CHECKING

import typer

from flows.settings.base import Stored
from flows.text import printable

if TYPE_CHECKING:
    from storage import Store


def store_to_list(settings: Stored) -> Store:
    """A mistyped place would look like an empty store, so that gets a notice."""
    from storage import open_store

    store = open_store(settings.store)
    if not store.exists():
        typer.echo(printable(f"There is no store at {store.location} yet."), err=True)
    return store
