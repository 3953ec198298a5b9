"""The jobs, as Prefect flows and as the `mllkde` command.

`from flows import sweep` gives the flow of the job `flows.jobs.sweep.sweep`. Prefect is loaded
only then.
"""

import importlib
from typing import Any

lazy from flows.prefect_flow import as_flow

__all__ = [
    "bandwidths",
    "fit",
    "ingest",
    "report",
    "reproduce",
    "sample",
    "score",
    "sweep",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'flows' has no attribute {name!r}")
    return as_flow(getattr(importlib.import_module(f"flows.jobs.{name}"), name))
