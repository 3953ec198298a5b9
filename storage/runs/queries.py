"""The tables of all runs as Arrow data, and SQL over them."""

import glob
import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import pyarrow as pa
lazy import duckdb
lazy import pyarrow.compute as pc

from kde_tasks.errors import InputError
from storage.runs.catalogue import Run, all_runs, find_run, read_each
from storage.runs.tables import COLUMNS, KEY, POSITION, Record, joined
from storage.store import Store

Filters = Mapping[str, Sequence[Any]]
"""The values that each of some columns may have."""

_TIME = pa.timestamp("us", "UTC")
_RUN_COLUMNS = {
    "run": pa.string(),
    "state": pa.string(),
    "started": _TIME,
    "ended": _TIME,
    **dict.fromkeys(["cells", "done", "reused", "na", "failed"], pa.int64()),
    **dict.fromkeys(["schedule", "flow_run", "source", "digest", "version"], pa.string()),
    "message": pa.string(),
    "notices": pa.list_(pa.string()),
    "left_out": None,
    "settings": None,
}
# Results have columns of these names, which a join of the two would make ambiguous.
_RENAMED = {"reused": "cells_reused", "na": "cells_na", "failed": "cells_failed"}
_RENAMED |= {"done": "cells_done", "message": "error"}


def read_table(
    store: Store, name: str, run: str | None = None, filters: Filters | None = None
) -> pa.Table:
    """One of the tables in `COLUMNS`, for one run or for all."""
    return _rows(name, _chosen(store, run), filters or {})


def read_runs(store: Store, run: str | None = None) -> pa.Table:
    return _describe(_chosen(store, run))


def query(
    store: Store, sql: str, run: str | None = None, filters: Filters | None = None
) -> pa.Table:
    """Run SQL on `runs` and the runs' tables. Only the tables that it names are read."""
    runs = _chosen(store, run)
    words = set(re.findall(r"\w+", sql.lower()))
    named = words & {"runs", *COLUMNS}
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.execute("set TimeZone = 'UTC'")
        for name in named or {"runs", *COLUMNS}:
            if name == "runs":
                database.register(name, _describe(runs))
            elif filters or not store.location.is_local:
                database.register(name, _rows(name, runs, filters or {}))
            else:
                _view_in_place(database, name, runs)
        try:
            answer = database.sql(sql)
            return pa.table({}) if answer is None else answer.to_arrow_table()
        except duckdb.Error as error:
            reason = " ".join(str(error).partition("\n\nLINE")[0].split())
            raise InputError(f"Bad SQL. {reason}") from None


def public(table: pa.Table) -> pa.Table:
    """Without the columns that serve only reuse and ordering."""
    return table.select([name for name in table.column_names if name not in (KEY, POSITION)])


def _view_in_place(database: Any, name: str, runs: Sequence[Run]) -> None:
    """DuckDB reads only the columns and files that a query needs, but cannot reach S3."""
    file = f"{name}.parquet"
    view = database.from_arrow(_rows(name, [run for run in runs if file not in run.files], {}))
    if paths := [glob.escape(str(run.folder / file)) for run in runs if file in run.files]:
        database.register(f"unfinished_{name}", view)
        listed = ", ".join(str(duckdb.ConstantExpression(path)) for path in paths)
        try:
            view = database.sql(
                f"select * exclude ({KEY}, {POSITION}) "
                f"from read_parquet([{listed}], union_by_name = true, hive_partitioning = false) "
                f"union all by name from unfinished_{name}"
            )
        except duckdb.Error:  # A run is damaged, or was just deleted. `_rows` tells which.
            view = database.from_arrow(_rows(name, runs, {}))
    view.create_view(name)


def _chosen(store: Store, run: str | None) -> list[Run]:
    return all_runs(store) if run is None else [find_run(store, run)]


def _rows(name: str, runs: Sequence[Run], filters: Filters) -> pa.Table:
    table = public(joined(name, read_each(lambda run: run.table(name), runs)))
    for column, values in filters.items():
        if column in COLUMNS["results"].keys() - COLUMNS[name]:
            continue  # `information` has no class, say.
        if column not in table.column_names:
            raise InputError(f"{name} has no column {column!r}: {', '.join(table.column_names)}.")
        try:
            allowed = pa.array(values).cast(table[column].type)
        except pa.ArrowException:
            raise InputError(f"{column} cannot be {', '.join(map(repr, values))}.") from None
        table = table.filter(pc.is_in(table[column], allowed))
    return table


def _describe(runs: Sequence[Run]) -> pa.Table:
    records = read_each(_record, runs)
    return pa.table(
        {
            _RENAMED.get(name, name): pa.array([record.get(name) for record in records], kind)
            for name, kind in _RUN_COLUMNS.items()
        }
    )


def _record(run: Run) -> Record:
    record = run.plan() | run.status()
    for name in ("started", "ended"):
        record[name] = record.get(name) and datetime.fromisoformat(record[name])
    record["settings"] = {name: _one_type(value) for name, value in record["settings"].items()}
    record["left_out"] = record.get("left_out") or None
    return record


def _one_type(setting: Any) -> Any:
    """A column has one type, but `dims` mixes numbers with `all`, and options vary freely."""
    if isinstance(setting, list):
        return [str(item) for item in setting]
    return json.dumps(setting) if isinstance(setting, dict) else setting
