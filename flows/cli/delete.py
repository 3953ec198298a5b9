import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

import typer

from flows.cli.options import with_settings
from flows.settings.base import Stored
from flows.text import printable
from kde_tasks.errors import InputError
lazy from storage import deleting, open_store

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@with_settings
def delete(
    settings: Stored,
    kind: Annotated[
        Literal["run", "dataset", "model", "work"],
        typer.Argument(metavar="run|dataset|model|work", help="work is what stopped jobs left."),
    ],
    names: Annotated[list[str] | None, typer.Argument(help="Names, or ids of runs.")] = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="All that are this old, such as 12h or 30d.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Delete datasets that stored runs' reports draw on.")
    ] = False,
) -> None:
    """Delete runs, datasets or models by name or age, or what interrupted jobs left."""
    before = None if older_than is None else _time_ago(older_than)
    store = open_store(settings.store)
    if kind == "work":
        if names:
            raise InputError("`delete work` takes no names.")
        deleted = deleting.delete_work(store, before)
    elif bool(names) == (before is not None):
        raise InputError(f"Give either the {kind}s to delete or --older-than.")
    elif kind == "dataset":
        deleted = deleting.delete_datasets(store, names or [], before, force)
    else:
        deleted = getattr(deleting, f"delete_{kind}s")(store, names or [], before)
    for name in deleted:
        typer.echo(f"Deleted the {kind} {printable(name)}.", err=True)
    if not deleted:
        typer.echo("Nothing is both old enough and unused.", err=True)


def _time_ago(age: str) -> datetime:
    match = re.fullmatch(r"(\d{1,5}(?:\.\d+)?) ?([smhdw])", age)
    if match is None:
        raise InputError(f"Bad --older-than {age!r}: give a number and s, m, h, d or w, as in 30d.")
    return datetime.now(UTC) - timedelta(**{_UNITS[match[2]]: float(match[1])})
