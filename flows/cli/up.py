import os
import sys
from contextlib import suppress
from typing import Annotated

import typer
from pydantic import Field

from flows.cli.options import with_settings
from flows.settings.base import Cli, Stored
from flows.text import printable
lazy from flows.stack.serving import serve
lazy from storage import open_store


class UpSettings(Stored):
    workers: Annotated[int | None, Cli("N")] = Field(
        None, gt=0, le=1024, description="Dask worker processes; by default they suit the cores."
    )
    port: Annotated[int | None, Cli("N")] = Field(
        None, ge=0, lt=2**16, description="The Prefect UI's port; by default 4200, if that is free."
    )
    dashboard_port: Annotated[int | None, Cli("N")] = Field(
        None, ge=0, lt=2**16, description="The Dask dashboard's; by default 8787, if that is free."
    )


@with_settings
def up(settings: UpSettings) -> None:
    """Run a Prefect server and worker, and a Dask cluster, on this machine until Ctrl-C."""
    store = open_store(settings.store)
    for name in filter(os.environ.get, ("PREFECT_API_URL", "MLLKDE_SCHEDULER")):
        typer.echo(f"{name} is set: commands that see it go there, not to this stack.", err=True)
    typer.echo("Starting Prefect and Dask.", err=True)
    with serve(store, settings.workers, settings.port, settings.dashboard_port) as serving:
        secret = serving.stack.password_file
        # Anything but a terminal may be a log.
        password = secret.read_text().strip() if sys.stdout.isatty() else f"in {secret}"
        typer.echo(
            f"Prefect UI      {serving.stack.ui}\n"
            f"UI password     {password}\n"
            f"Dask dashboard  {serving.dashboard}\n"
            f"Dask workers    {serving.workers}\n"
            f"Store           {printable(str(store.location))}\n"
            f"Logs            {serving.stack.folder}\n"
            "Ready. Commands on this store now run here. Ctrl-C stops everything."
        )
        with suppress(KeyboardInterrupt):
            serving.wait()
        typer.echo("Stopping.", err=True)
