"""The flows as Prefect deployments, which any process worker with this package can run."""

import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
lazy from prefect.workers.process import ProcessWorker

import flows
from flows.settings.schedule import ON_DEMAND
from storage import Store
from storage.store import package_version


def register_flows(client: SyncPrefectClient, store: Store, pool: str) -> None:
    """For the UI's run form. Relative paths in it start from this process's folder."""
    here = {
        "working_dir": str(Path.cwd()),
        # -P keeps a user's own folder `flows` or `storage` from hiding this package's.
        "command": shlex.join([sys.executable, "-P", "-m", "prefect.engine"]),
    }
    for name in flows.__all__:
        parameters = {"store": str(store.location)}
        deploy(client, getattr(flows, name), ON_DEMAND, pool, parameters, job_variables=here)


def deploy(
    client: SyncPrefectClient,
    flow: Flow,
    name: str,
    pool: str,
    parameters: dict[str, Any],
    **options: Any,
) -> UUID:
    """Create or replace a deployment, and its pool if there is none."""
    _ensure_pool(client, pool)
    options.setdefault("description", flow.description)
    # Prefect loads a cancelled flow from a script beside a `storage.py` that would hide ours.
    options["job_variables"] = {"env": {"PYTHONSAFEPATH": "1"}, **options.get("job_variables", {})}
    return client.create_deployment(
        client.create_flow_from_name(flow.name),
        name,
        version=package_version(),
        entrypoint=f"flows.{flow.fn.__name__}",
        pull_steps=[],
        work_pool_name=pool,
        parameters=parameters,
        parameter_openapi_schema=flow.parameters.model_dump_for_openapi(),
        enforce_parameter_schema=True,
        **options,
    )


def worker_arguments(pool: str) -> list[str]:
    """Of the `prefect` command."""
    return ["worker", "start", "--pool", pool, "--type", "process", "--install-policy", "never"]


def _ensure_pool(client: SyncPrefectClient, pool: str) -> None:
    try:
        client.read_work_pool(pool)
    except ObjectNotFound:
        template = ProcessWorker.get_default_base_job_template()
        with suppress(ObjectAlreadyExists):
            client.create_work_pool(
                WorkPoolCreate(name=pool, type="process", base_job_template=template)
            )
