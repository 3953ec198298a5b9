"""Jobs as Prefect flows, whose stages are tasks."""

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import Annotated, Any, TypeVar, get_type_hints

from prefect import Flow, Task, get_run_logger
from prefect.cache_policies import NO_CACHE
from prefect.runtime import deployment, flow_run
from pydantic import Field

from flows.job import RETRY_DELAYS, Job, open_job
from flows.settings.base import Stored
from flows.text import printable
from flows.watch import Watcher
from kde_tasks.errors import InputError
from storage.location import PassingFault

Result = TypeVar("Result")

_terminal: ContextVar[Watcher | None] = ContextVar("terminal", default=None)


@functools.cache
def as_flow(function: Callable[[Any, Job], Any]) -> Flow:
    """The flow of a job. Its parameters are the fields of the job's settings."""
    model: type[Stored] = get_type_hints(function)["settings"]
    signature = inspect.Signature(_parameters(model))

    def run(*arguments: Any, **named: Any) -> Any:
        settings = model.of(signature.bind(*arguments, **named).arguments)
        watcher = FlowWatcher(_terminal.get() or Watcher())
        context = {"flow_run": flow_run.id, "schedule": deployment.name}
        with open_job(settings, watcher, run_stage=_run_as_task, **context) as job:
            return function(settings, job)

    # Deployments find the flow again as `flows.<name>`.
    run.__module__ = "flows"
    run.__name__ = run.__qualname__ = function.__name__
    run.__doc__ = function.__doc__
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {name: p.annotation for name, p in signature.parameters.items()}
    return Flow(
        run, name=f"mllkde-{function.__name__}", validate_parameters=False, persist_result=False
    )


def run_as_flow(
    function: Callable[[Any, Job], Result], settings: Stored, terminal: Watcher
) -> Result:
    _check_api()
    _terminal.set(terminal)
    return as_flow(function)(**settings.model_dump(mode="json"))


class FlowWatcher(Watcher):
    """Writes the run's log, and passes everything on to the command's terminal."""

    def __init__(self, terminal: Watcher) -> None:
        self._terminal = terminal
        self._log = get_run_logger()

    def doing(self, stage: str) -> None:
        self._terminal.doing(stage)

    def notice(self, text: str) -> None:
        self._log.info("%s", printable(text))
        self._terminal.notice(text)

    def progress(self, unit: str, done: int, total: int | None) -> None:
        self._terminal.progress(unit, done, total)


def _parameters(model: type[Stored]) -> list[inspect.Parameter]:
    """Required ones first, then the job's own, then the shared ones."""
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
            fields, key=lambda name: (not fields[name].is_required(), name not in own)
        )
    ]


def _run_as_task(name: str, work: Callable[[], Result], watcher: Watcher) -> Result:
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


def _check_api() -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if client.api_healthcheck() is not None:
            address = client.api_url.copy_with(username=None, password=None)
            raise InputError(
                f"No Prefect API answers at {address}; start it, or unset PREFECT_API_URL."
            )
