"""Delete from a store, without harming what others still use."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from kde_tasks.errors import InputError
from storage.runs.catalogue import BASES, PLAN, Run, all_runs, find_run, read_each
from storage.store import Store

IDLE = timedelta(minutes=15)
"""Blocks that nobody has added to for this long are taken for abandoned."""


def delete_runs(store: Store, names: Sequence[str], before: datetime | None) -> list[str]:
    """Runs hold their own copies of what they reuse, so no other run loses anything.

    Deleting by age spares each schedule's latest run, which passes on its basis.
    """
    runs = list({run.id: run for run in (find_run(store, name) for name in names)}.values())
    running = {run.id for run in _running(store)}
    if busy := [run.id for run in runs if run.id in running]:
        raise InputError(f"Run {busy[0]} is still running; stop it first.")
    if before is not None:
        plans = read_each(lambda run: (run, run.plan()), all_runs(store))
        latest = {
            plan["schedule"]: run.id for run, plan in plans if plan["schedule"] and _has_bases(run)
        }
        spared = running | set(latest.values())
        runs = [
            run
            for run, plan in plans
            if datetime.fromisoformat(plan["started"]) < before and run.id not in spared
        ]
    for run in runs:
        (run.folder / PLAN).delete()  # Readers stop seeing it here.
        run.folder.delete_folder()
    return [run.id for run in runs]


def delete_datasets(store: Store, names: Sequence[str], before: datetime | None) -> list[str]:
    from storage.datasets import delete_dataset, list_datasets

    records = list_datasets(store)
    in_use = {plan["digest"] for plan in read_each(Run.plan, _running(store))}
    for name in names:
        digests = {it["digest"] for it in records if name in (it["name"], it["digest"])}
        if not digests:
            raise InputError(f"There is no dataset {name!r}; `mllkde datasets` lists them.")
        if digests & in_use:
            raise InputError(f"A running sweep reads the dataset {name!r}; stop it first.")
    if before is not None:
        old = (it for it in records if it["created"] < before and it["digest"] not in in_use)
        names = [it["name"] if it["named"] else it["digest"] for it in old]
    for name in dict.fromkeys(names):
        delete_dataset(store, name)
    return list(names)


def delete_models(store: Store, names: Sequence[str], before: datetime | None) -> list[str]:
    from storage.models import delete_model, list_models

    created = {record["name"]: record["created"] for record in list_models(store)}
    if unknown := [name for name in names if name not in created]:
        raise InputError(f"There is no model {unknown[0]!r}; `mllkde models` lists them.")
    if before is not None:
        names = [name for name in created if created[name] < before]
    for name in dict.fromkeys(names):
        delete_model(store, name)
    return list(names)


def delete_work(store: Store, before: datetime | None) -> list[str]:
    """The blocks of interrupted fits. A fit that loses them computes them again."""
    from storage.models import delete_unfinished

    folder = store.location / "work"
    written = defaultdict(list)
    for file in folder.files():
        written[file.path.partition("/")[0]].append(file.modified)
    before = before or datetime.now(UTC) - IDLE
    keys = [key for key, times in written.items() if max(times) < before]
    for key in keys:
        (folder / key).delete_folder()
    return keys + delete_unfinished(store, before)


def _running(store: Store) -> list[Run]:
    runs = [run for run in all_runs(store) if not run.has_ended]
    states = read_each(lambda run: (run, run.status()["state"]), runs)
    return [run for run, state in states if state == "running"]


def _has_bases(run: Run) -> bool:
    return BASES in run.files
