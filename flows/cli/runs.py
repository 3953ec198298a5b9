import json
import shlex
from typing import Any

from flows.cli.listing import store_to_list
from flows.cli.options import Format, with_settings
from flows.cli.output import print_arrow, print_table
from flows.settings.base import Stored
from flows.settings.sweep import SweepSettings
lazy from storage.runs.queries import read_runs


@with_settings
def runs(settings: Stored, format: Format = "table") -> None:
    """List each run's state, progress and settings."""
    table = read_runs(store_to_list(settings))
    if format != "table":
        print_arrow(table, format)
        return
    header = ["run", "state", "started (UTC)", "seconds", "cells", "reused", "settings"]
    print_table(header, [_row(run) for run in table.to_pylist()], right=(3, 4, 5))


def _row(run: dict[str, Any]) -> list[Any]:
    seconds = run["ended"] and f"{(run['ended'] - run['started']).total_seconds():,.1f}"
    progress = f"{run['cells_done']:,}/{run['cells']:,}"
    started = f"{run['started']:%Y-%m-%d %H:%M:%S}"
    command = _as_command(run["settings"])
    return [run["run"], run["state"], started, seconds, progress, run["cells_reused"], command]


def _as_command(settings: dict[str, Any]) -> str:
    """The data, and the options that differ from their defaults."""
    words = [settings["data"]]
    for name, field in SweepSettings.model_fields.items():
        value = json.loads(settings[name]) if name == "options" else settings.get(name)
        if name == "data" or value is None or value == field.default:
            continue
        words.append(f"--{name.replace('_', '-')}")
        if isinstance(value, dict):
            value = [f"{key}.{item}={value[key][item]}" for key in value for item in value[key]]
        if value is not True:
            words.append(",".join(value) if isinstance(value, list) else str(value))
    return shlex.join(words)
