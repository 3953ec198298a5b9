"""Jobs as Prefect flows, whose stages are tasks."""

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, cast, get_type_hints

import httpx
from prefect import Flow, Task
from prefect.cache_policies import NO_CACHE
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.exceptions import CancelledRun, ObjectNotFound
from prefect.flow_engine import run_flow
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelled, Pending
from pydantic import Field

from flows.flow_watcher import FlowWatcher
from flows.job import RETRY_DELAYS, Job, open_job
from flows.prefect_api import check_no_secrets
from flows.settings.base import Stored, Where
from flows.settings.schedule import ON_DEMAND
from flows.text import printable
from flows.watch import Watcher
from storage.location import PassingFault
lazy from flows.artifacts import publish
lazy from flows.jobs.sweep import CellsFailed

SCHEDULE_TAG = "mllkde-schedule"
"""Marks the deployments that are schedules, and so their runs."""

_terminal: ContextVar[Watcher | None] = ContextVar("terminal", default=None)


@functools.cache
def as_flow(function: Callable[[Any, Job], Any]) -> Flow:
    """The flow of a job. Its parameters are the fields of the job's settings."""
    model: type[Stored] = get_type_hints(function)["settings"]
    signature = inspect.Signature(_parameters(model))

    def run(*arguments: Any, **named: Any) -> Any:
        return _run(function, model.of(signature.bind(*arguments, **named).arguments))

    # Deployments find the flow again as `flows.<name>`.
    run.__module__ = "flows"
    run.__name__ = run.__qualname__ = function.__name__
    run.__doc__ = function.__doc__
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {name: p.annotation for name, p in signature.parameters.items()}
    return Flow(
        run,
        name=f"mllkde-{function.__name__}",
        flow_run_name=lambda: _run_name(function.__name__),
        validate_parameters=False,
        persist_result=False,
    )


def run_as_flow[Result](
    function: Callable[[Any, Job], Result],
    settings: Stored,
    terminal: Watcher,
    client: SyncPrefectClient,
) -> Result:
    """Run a command's job in this process."""
    flow, parameters = as_flow(function), settings.model_dump(mode="json")
    check_no_secrets(parameters)
    _terminal.set(terminal)
    try:
        return cast(Result, run_flow(flow, _pending_run(client, flow, parameters), parameters))
    except CancelledRun:
        raise KeyboardInterrupt from None
    except httpx.TransportError:
        raise ConnectionError("The Prefect server was lost. What was finished is saved.") from None


def _pending_run(
    client: SyncPrefectClient, flow: Flow, parameters: dict[str, Any]
) -> FlowRun | None:
    """The UI offers Cancel and Retry only for the runs of a deployment."""
    try:
        registered = client.read_deployment_by_name(f"{flow.name}/{ON_DEMAND}")
    except ObjectNotFound:
        return None
    return client.create_flow_run_from_deployment(
        registered.id,
        parameters=parameters,
        state=Pending(),  # Workers take only scheduled runs.
        job_variables={"working_dir": str(Path.cwd())},
    )


def _run(function: Callable[[Any, Job], Any], settings: Stored) -> Any:
    context = FlowRunContext.get()
    assert context is not None and context.flow_run is not None
    terminal = _terminal.get()
    watcher = FlowWatcher(context.flow_run, terminal or Watcher())
    origin = {"flow_run": flow_run.id, "schedule": _schedule()}
    # A worker stops the runs that it started. Nobody would stop a command's or a script's.
    by_worker = terminal is None and context.flow_run.deployment_id is not None
    try:
        with (
            watcher.watching(stop_if_cancelled=not by_worker),
            open_job(settings, watcher, run_stage=_as_task, **origin) as job,
        ):
            if function.__name__ == "sweep":
                return _sweep_and_publish(function, settings, job)
            return function(settings, job)
    except KeyboardInterrupt:
        # In a script, Ctrl-C must stop the script too.
        if not (terminal or watcher.cancelled):
            raise
        return Cancelled(message="Cancelled. What was finished is saved for the next run.")


def _sweep_and_publish(sweep: Callable[[Any, Job], Any], settings: Stored, job: Job) -> Any:
    stage = functools.partial(job.stage, "Show the table and plots", publish)
    try:
        outcome = sweep(settings, job)
    except CellsFailed as failure:
        stage(failure.sweep)
        raise
    stage(outcome)
    return outcome


def _schedule() -> str | None:
    return deployment.name if SCHEDULE_TAG in flow_run.tags else None


def _run_name(job: str) -> str:
    if schedule := _schedule():
        return f"{schedule} {flow_run.scheduled_start_time:%Y-%m-%d %H:%M:%S} UTC"
    given = flow_run.parameters
    subjects = (given.get(name) for name in ("name", "model", "data"))
    # Of a path, the last part that is not a pattern says the most.
    paths = [PurePosixPath(str(subject)).parts for subject in subjects if subject]
    named = [[part for part in parts if "*" not in part][-1:] for parts in paths]
    return printable(" ".join([job, *(part for parts in named for part in parts)]))[:120]


def _parameters(model: type[Stored]) -> list[inspect.Parameter]:
    """Required ones first, then the job's own, then how to read, and last where to run."""
    own = inspect.get_annotations(model)
    fields = model.model_fields
    return [
        inspect.Parameter(
            name,
            inspect.Parameter.POSITIONAL_OR_KEYWORD,
            default=inspect.Parameter.empty if fields[name].is_required() else fields[name].default,
            annotation=Annotated[
                fields[name].annotation, Field(description=fields[name].description)
            ],
        )
        for name in sorted(
            fields,
            key=lambda name: (
                not fields[name].is_required(),
                name in Where.model_fields,
                name not in own,
            ),
        )
    ]


def _as_task[Result](name: str, work: Callable[[], Result], watcher: Watcher) -> Result:
    results = []

    def stage() -> None:
        results.append(work())  # Prefect would walk through all of a returned value.

    def is_passing(task: Any, run: Any, state: Any) -> bool:
        fault = state.data
        if isinstance(fault, PassingFault):
            watcher.notice(f"{fault} Trying “{name}” again.")
        return isinstance(fault, PassingFault)

    # Called, not submitted: a submitted task would keep the cluster busy after a cancel.
    Task(
        stage,
        name=printable(name),
        task_run_name=lambda: printable(name),
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_DELAYS),
        retry_delay_seconds=RETRY_DELAYS,
        retry_condition_fn=is_passing,
    )()
    return results[-1]
