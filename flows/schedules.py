"""Scheduled sweeps. Each is a deployment of the sweep flow that runs once at a time."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cronsim import CronSim, CronSimError
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas import filters
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.objects import (
    ConcurrencyLimitStrategy,
    ConcurrencyOptions,
    FlowRun,
    WorkerStatus,
)
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule
from prefect.client.schemas.sorting import DeploymentSort, FlowRunSort

import flows
from flows.deployments import deploy
from flows.prefect_api import check_no_secrets
from flows.prefect_flow import SCHEDULE_TAG
from flows.settings.schedule import ScheduleSettings, interval_text
from flows.settings.sweep import SweepSettings
from kde_tasks.errors import InputError
from storage.tables.names import listed

_PAGE = 200


def create(
    client: SyncPrefectClient, name: str, spec: Path, sweep: SweepSettings, when: ScheduleSettings
) -> str:
    """Gives its times in words. Replaces a namesake only if that came from the same file."""
    parameters = sweep.model_dump(mode="json", exclude_defaults=True)
    check_no_secrets(parameters)
    times = _times(when)
    origin = f"Scheduled from `{spec.resolve().as_uri()}`."
    if any(found.name == name and found.description != origin for found in _deployments(client)):
        raise InputError(
            f"The schedule {name!r} came from another file; remove it, or give another --name."
        )
    created = deploy(
        client,
        flows.sweep,
        name,
        when.pool,
        parameters,
        description=origin,
        tags=[SCHEDULE_TAG],
        schedules=[DeploymentScheduleCreate(schedule=times, active=True)],
        paused=False,
        concurrency_limit=1,
        # A queue would grow without end behind runs that take longer than their interval.
        concurrency_options=ConcurrencyOptions(
            collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
        ),
    )
    if when.interval:
        client.create_flow_run_from_deployment(
            created
        )  # The server schedules only what lies ahead.
    return _in_words(times)


def describe_all(client: SyncPrefectClient) -> list[dict[str, Any]]:
    return [_describe(client, deployment) for deployment in _deployments(client)]


def remove(client: SyncPrefectClient, name: str) -> None:
    client.delete_deployment(_find(client, name).id)


def run_now(client: SyncPrefectClient, name: str) -> FlowRun:
    return client.create_flow_run_from_deployment(_find(client, name).id)


def has_worker(client: SyncPrefectClient, pool: str) -> bool:
    workers = client.read_workers_for_work_pool(pool)
    return any(worker.status == WorkerStatus.ONLINE for worker in workers)


def _times(when: ScheduleSettings) -> CronSchedule | IntervalSchedule:
    if when.interval:
        first = datetime.now(UTC).replace(microsecond=0)
        return IntervalSchedule(interval=when.interval, anchor_date=first, timezone=when.timezone)
    try:
        times = CronSchedule(cron=when.cron or "", timezone=when.timezone)
        if not times.cron.startswith("@"):
            next(CronSim(times.cron, datetime.now(UTC)))  # Prefect accepts 30 February.
        return times
    except ValueError, CronSimError, StopIteration:
        raise InputError(
            f"Bad --cron {when.cron!r}: give minute, hour, day, month and weekday, "
            'as in "0 2 * * *".'
        ) from None


def _deployments(client: SyncPrefectClient) -> list[DeploymentResponse]:
    tagged = filters.DeploymentFilter(tags=filters.DeploymentFilterTags(all_=[SCHEDULE_TAG]))
    found: list[DeploymentResponse] = []
    while page := client.read_deployments(
        deployment_filter=tagged, sort=DeploymentSort.NAME_ASC, offset=len(found), limit=_PAGE
    ):
        found += page
    return found


def _find(client: SyncPrefectClient, name: str) -> DeploymentResponse:
    known = {deployment.name: deployment for deployment in _deployments(client)}
    if name not in known:
        others = f"the schedules are {listed(known)}" if known else "there are none"
        raise InputError(f"There is no schedule {name!r}; {others}.")
    return known[name]


def _describe(client: SyncPrefectClient, deployment: DeploymentResponse) -> dict[str, Any]:
    def runs(sort: FlowRunSort, limit: int, **wanted: Any) -> list[FlowRun]:
        return client.read_flow_runs(
            deployment_filter=filters.DeploymentFilter(
                id=filters.DeploymentFilterId(any_=[deployment.id])
            ),
            flow_run_filter=filters.FlowRunFilter(**wanted),
            sort=sort,
            limit=limit,
        )

    coming = runs(FlowRunSort.EXPECTED_START_TIME_ASC, 1, state={"type": {"any_": ["SCHEDULED"]}})
    past = runs(FlowRunSort.START_TIME_DESC, _PAGE, start_time={"is_null_": False})
    # A run that was skipped, because another was under way, is cancelled and never ran.
    last = next((run for run in past if run.run_count or run.state_name != "Cancelled"), None)
    times = [_in_words(item.schedule) for item in deployment.schedules if item.active]
    return {
        "name": deployment.name,
        "when": "paused" if deployment.paused or not times else "; ".join(times),
        "next": coming[0].expected_start_time if coming else None,
        "last": last and last.start_time,
        "state": last and last.state_name,
        "pool": deployment.work_pool_name,
        "data": deployment.parameters.get("data"),
        "store": deployment.parameters.get("store"),
    }


def _in_words(times: Any) -> str:
    if isinstance(times, IntervalSchedule):
        return f"every {interval_text(times.interval)}"
    # The UI can also give a schedule a recurrence rule.
    return f"{times.cron if isinstance(times, CronSchedule) else times.rrule} {times.timezone}"
