"""The runs that are under way when the stack stops, or that were when it was killed."""

import time
from contextlib import suppress

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.states import Cancelling, Crashed

CANCEL_SECONDS = 15


def cancel_runs(client: SyncPrefectClient) -> None:
    """A command that lost its server would spend minutes trying to tell it so."""
    deadline = time.monotonic() + CANCEL_SECONDS
    with suppress(httpx.HTTPError):
        runs = {run.id for run in _unfinished(client)}
        for run in runs:
            client.set_flow_run_state(run, Cancelling(message="The stack is stopping."))
        while runs & {run.id for run in _unfinished(client)} and time.monotonic() < deadline:
            time.sleep(0.25)


def end_lost_runs(client: SyncPrefectClient) -> None:
    """They would show as running for ever, and hold their schedules' places."""
    for run in _unfinished(client):
        client.set_flow_run_state(run.id, Crashed(message="Its process was lost."), force=True)


def _unfinished(client: SyncPrefectClient) -> list[FlowRun]:
    states = {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}
    return client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate({"state": states}))
