import glob
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from flows.cli.options import Format, overridden, with_settings
from flows.cli.output import print_records
from flows.settings.base import Stored, Where, read_spec
from flows.settings.schedule import ON_DEMAND, ScheduleSettings
from flows.settings.sweep import SweepSettings
from flows.text import printable
from kde_tasks.errors import InputError
lazy from flows import schedules
lazy from flows.cluster_file import read_cluster_file
lazy from flows.jobs.sweep.cells import check_methods
lazy from flows.prefect_api import prefect_client
lazy from flows.schedules import describe_all, run_now
lazy from storage import Store, open_store
lazy from storage.datasets.ingest import stored_dataset
lazy from storage.runs.catalogue import find_run
lazy from storage.tables.sources import list_sources, resolve

Name = Annotated[str, typer.Argument(metavar="NAME", help="The schedule.", show_default=False)]
File = Annotated[
    Path, typer.Argument(metavar="FILE", help="The sweep's settings, in TOML.", show_default=False)
]


class _CreateByDefault(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not args or args[0] not in (*self.commands, "--help"):
            args = ["create", *args] if args else ["list"]
        return super().parse_args(ctx, args)


schedule = typer.Typer(
    cls=_CreateByDefault,
    help='Run a sweep at set times, as in: mllkde schedule sweep.toml --cron "0 2 * * *"',
)


@schedule.command()
@with_settings
def create(settings: ScheduleSettings, file: File) -> None:
    """Schedule a sweep, or update its schedule. The word `create` may be left out."""
    sweep, store = _settled_sweep(file, settings)
    name = settings.name or "".join(c if c.isalnum() or c == "_" else "-" for c in file.stem)
    if name == ON_DEMAND:
        raise InputError(f"The name {ON_DEMAND} is taken; give another --name.")
    with prefect_client(store) as client:
        times = schedules.create(client, name, file, sweep, settings)
        typer.echo(printable(f"Scheduled {name}, {times}: {sweep.data} into {sweep.store}"))
        if not schedules.has_worker(client, settings.pool):
            typer.echo(
                f"No worker serves its pool yet: start `mllkde worker --pool {settings.pool}`.",
                err=True,
            )


@schedule.command("list")
@with_settings
def list_schedules(settings: Stored, format: Format = "table") -> None:
    """List the schedules, with their next and last runs in UTC."""
    with _client(settings) as client:
        records = describe_all(client)
    if records or format != "table":
        print_records(records, format)
    else:
        typer.echo("There are no schedules.", err=True)


@schedule.command()
@with_settings
def run(settings: Stored, name: Name) -> None:
    """Start an extra run of a schedule now, without waiting for it."""
    with _client(settings) as client:
        typer.echo(f"Queued the flow run {run_now(client, name).id}.")


@schedule.command()
@with_settings
def remove(settings: Stored, name: Name) -> None:
    """Remove a schedule. Its results stay in the store."""
    with _client(settings) as client:
        schedules.remove(client, name)
    typer.echo(printable(f"Removed the schedule {name}."))


def _client(settings: Stored) -> Any:
    return prefect_client(open_store(settings.store))


def _settled_sweep(file: Path, settings: ScheduleSettings) -> tuple[SweepSettings, Store]:
    """The file's sweep, checked, and meaning the same in any folder and on any day."""
    given = settings.model_dump(include=set(Where.model_fields), exclude_none=True)
    sweep = SweepSettings.of(overridden(read_spec(file), given))
    check_methods(sweep)
    store = open_store(sweep.store)
    settled = {"store": str(store.location), "data": _settled_data(sweep, file, store)}
    if sweep.cluster:
        read_cluster_file(sweep.cluster)
        settled["cluster"] = str(Path(sweep.cluster).expanduser().resolve())
    if sweep.basis_from:
        settled["basis_from"] = find_run(store, sweep.basis_from).id
    return sweep.model_copy(update=settled), store


def _settled_data(sweep: SweepSettings, file: Path, store: Store) -> str:
    data = sweep.data
    if data.startswith(("example:", "known:")):
        list_sources([data])
        return data
    if stored_dataset(store, [data], sweep.read_options()):
        return data
    if "://" in data:
        return resolve(data)
    path = resolve(data)
    if not (Path(path).exists() or glob.glob(path, recursive=True)):  # noqa: PTH207
        path = resolve(str(file.resolve().parent / Path(data).expanduser()))
        typer.echo(printable(f"Nothing is at {path} yet; runs fail until there is."), err=True)
    return path
