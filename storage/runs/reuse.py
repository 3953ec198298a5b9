"""Find rows that other runs have already computed."""

from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa

from storage.runs.catalogue import Run, all_runs, read_each
from storage.runs.tables import KEY, Record
from storage.store import Store


def find_saved(runs: list[Run], table: str, keys: Iterable[str]) -> dict[str, Record]:
    """A saved row for each key that has one. A crash is no answer, so failed rows don't count."""
    missing, found = set(keys), {}
    runs = runs[::-1]
    # The newest run usually has them all, so older ones are read in growing batches.
    batch = 1
    while runs and missing:
        for rows in _rows_with(missing, table, runs[:batch]):
            for record in rows.to_pylist():
                if record[KEY] in missing and record.get("status") != "failed":
                    found[record[KEY]] = record
                    missing.remove(record[KEY])
        runs, batch = runs[batch:], min(4 * batch, 256)
    return found


def find_saved_bases(store: Store, digest: str, keys: Iterable[str]) -> dict[str, Record]:
    """The saved bases with these keys, from the runs on one dataset."""
    missing = set(keys)
    found: dict[str, Record] = {}
    if missing:
        plans = read_each(lambda run: (run, run.plan()), all_runs(store))
        for run in reversed([run for run, plan in plans if plan["digest"] == digest]):
            with suppress(FileNotFoundError):
                found |= {record[KEY]: record for record in run.bases() if record[KEY] in missing}
            if not (missing := missing - found.keys()):
                break
    return found


def _rows_with(keys: set[str], table: str, runs: list[Run]) -> list[pa.Table]:
    wanted = pa.array(keys, pa.string())
    return read_each(lambda run: run.table(table, wanted), runs)
