from typing import Annotated, Any

import typer
from pydantic import Field

from flows.cli.listing import store_to_list
from flows.cli.options import Format, with_settings
from flows.cli.output import print_arrow
from flows.settings.base import Cli, Several, Stored
lazy from storage import open_store
lazy from storage.runs.queries import query, read_table
lazy from storage.tables.writing import write_table


def _only(what: str) -> Any:
    return Field([], description=f"Only cells {what}.")


class Query(Stored):
    run: Annotated[str | None, Cli("ID|last")] = Field(
        None, description="Only this run; by default all."
    )
    sql: Annotated[str | None, Cli("QUERY")] = Field(
        None, description="Query results, runs, divergences and information in SQL."
    )
    out: Annotated[str | None, Cli("FILE")] = Field(
        None, description="Write a file, such as .parquet, .csv, .json or .xlsx, instead."
    )
    datasets: Annotated[Several[str], Cli("NAME,NAME")] = _only("of these datasets")
    classes: Annotated[Several[str], Cli("A,B")] = _only("of these classes")
    methods: Annotated[Several[str], Cli("NAME,NAME")] = _only("of these methods")
    dims: Annotated[Several[int], Cli("K,K")] = _only("with these numbers of dims")
    samples: Annotated[Several[int], Cli("N,N")] = _only("with these numbers of samples")
    status: Annotated[Several[str], Cli("ok,na,failed")] = _only("that ended so")

    def filters(self) -> dict[str, list[Any]]:
        allowed: dict[str, list[Any]] = {
            "dataset": self.datasets,
            "class": self.classes,
            "method": self.methods,
            "dims": self.dims,
            "samples": self.samples,
            "status": self.status,
        }
        return {column: values for column, values in allowed.items() if values}


@with_settings
def results(settings: Query, format: Format = "table") -> None:
    """Show, query or export the stored results."""
    # With --run, an empty store is an error that names it.
    store = open_store(settings.store) if settings.run else store_to_list(settings)
    if settings.sql is None:
        table = read_table(store, "results", settings.run, settings.filters())
    else:
        table = query(store, settings.sql, settings.run, settings.filters())
    if settings.out is None:
        print_arrow(table, format)
    else:
        write_table(table, settings.out)
        typer.echo(f"Wrote {len(table):,} rows.", err=True)
