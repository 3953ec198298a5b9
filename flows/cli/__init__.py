"""The `mllkde` command. Each subcommand is the function of its name in the module of its name.

Those modules import their jobs only when called, so that `--help` is quick.
"""

import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence

import typer

from flows.cli.output import complain
from kde_tasks.errors import InputError
lazy from storage.store import package_version

COMMANDS = [
    "sweep",
    "ingest",
    "fit",
    "score",
    "sample",
    "bandwidths",
    "runs",
    "results",
    "report",
    "datasets",
    "models",
    "delete",
    "reproduce",
    "up",
    "schedule",
    "worker",
]
FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # A script's background jobs ignore the first.
        signal.signal(number, signal.default_int_handler)
    os.environ.setdefault("MLLKDE_AUTO_WORKERS", "1")
    # Walking the libraries' objects, as they load and at exit, is a sixth of a short run.
    gc.set_threshold(10_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run a command line, and give its exit status."""
    try:
        return _app(arguments)(list(arguments) or ["--help"], "mllkde", standalone_mode=False) or 0
    except typer.TyperException as error:
        complain(error.format_message())
        return BAD_INPUT
    except InputError as error:
        complain(str(error))
        return BAD_INPUT
    except KeyboardInterrupt, typer.Abort:
        return INTERRUPTED
    except Exception as error:
        if os.environ.get("MLLKDE_TRACEBACK"):
            raise
        if isinstance(error, OSError):
            complain(f"{error.strerror}: {error.filename}" if error.filename else str(error))
        else:
            complain(f"{type(error).__name__}: {error} (MLLKDE_TRACEBACK=1 shows where)")
        return FAILED


def _app(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_root)
    for name in [name for name in COMMANDS if [name] == list(arguments[:1])] or COMMANDS:
        command = getattr(importlib.import_module(f"flows.cli.{name}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"mllkde {package_version()}")
        raise typer.Exit


def _root(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version and exit."
    ),
) -> None:
    """Kernel density estimation with a bandwidth for every sample.

    Try: mllkde sweep example:digits
    """
