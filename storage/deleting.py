"""Delete from a store, without harming what others still use."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from kde_tasks.errors import InputError
from storage.arrays import METADATA
from storage.runs.catalogue import BASES, PLAN, Run, all_runs, find_run, read_each
from storage.store import Store
lazy from storage.datasets import delete_dataset, list_datasets
lazy from storage.models import delete_model, delete_unfinished, list_models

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
            plan["schedule"]: run.id
            for run, plan in plans
            if plan["schedule"] and BASES in run.files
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


def delete_datasets(
    store: Store, names: Sequence[str], before: datetime | None, force: bool = False
) -> list[str]:
    """A dataset that a stored run's report draws on goes only with `force`.

    Deleting by age spares those, and the ones that have been swept since then.
    """
    records = list_datasets(store)
    running = {run.id for run in _running(store)}
    users = defaultdict(list)
    for plan in read_each(Run.plan, all_runs(store)):
        recent = before is not None and datetime.fromisoformat(plan["started"]) >= before
        if not force or recent or plan["run"] in running:
            users[plan["digest"]].append(plan["run"])
    if before is not None:
        old = (it for it in records if it["created"] < before and it["digest"] not in users)
        names = [it["name"] if it["named"] else it["digest"] for it in old]
    for name in names:
        chosen = [it for it in records if it["named"] and it["name"] == name] or [
            it for it in records if name in (it["name"], it["digest"])
        ]
        if not chosen:
            raise InputError(f"There is no dataset {name!r}; `mllkde datasets` lists them.")
        kept = {it["digest"] for it in records if it["named"] and it["name"] not in names}
        if runs := [
            run for it in chosen if it["digest"] not in kept for run in users[it["digest"]]
        ]:
            if running.intersection(runs):
                raise InputError(f"A running sweep reads the dataset {name!r}; stop it first.")
            raise InputError(
                f"The report of run {runs[-1]} draws on the dataset {name!r}; "
                "delete its runs first, or give --force, which keeps their results."
            )
    for name in dict.fromkeys(names):
        delete_dataset(store, name)
    return list(dict.fromkeys(names))


def delete_models(store: Store, names: Sequence[str], before: datetime | None) -> list[str]:
    created = {record["name"]: record["created"] for record in list_models(store)}
    if unknown := [name for name in names if name not in created]:
        raise InputError(f"There is no model {unknown[0]!r}; `mllkde models` lists them.")
    if before is not None:
        names = [name for name in created if created[name] < before]
    for name in dict.fromkeys(names):
        delete_model(store, name)
    return list(names)


def delete_work(store: Store, before: datetime | None) -> list[str]:
    """What interrupted jobs left: blocks of fits, and parts of datasets, models and runs."""
    before = before or datetime.now(UTC) - IDLE
    deleted = []
    for kind, marker in [("work", None), ("datasets", METADATA), ("runs", PLAN)]:
        for name, files in (store.location / kind).files_by_folder().items():
            if marker not in files and max(file.modified for file in files.values()) < before:
                (store.location / kind / name).delete_folder()
                deleted.append(f"{kind}/{name}")
    return deleted + delete_unfinished(store, before)


def _running(store: Store) -> list[Run]:
    runs = [run for run in all_runs(store) if not run.has_ended]
    states = read_each(lambda run: (run, run.status()["state"]), runs)
    return [run for run, state in states if state == "running"]
