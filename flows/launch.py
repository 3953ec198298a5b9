"""Run a job for a command: as a flow if a Prefect API is configured, or else directly."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from flows.job import Job, open_job
from flows.settings.base import Stored
from flows.watch import terminal

Result = TypeVar("Result")


def launch(function: Callable[[Any, Job], Result], settings: Stored) -> Result:
    # Prefect's log goes to its API. The terminal has the same lines as without Prefect.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    with terminal() as watcher:
        if _prefect_api():
            from flows.prefect_flow import run_as_flow

            return run_as_flow(function, settings, watcher)
        with open_job(settings, watcher) as job:
            return function(settings, job)


def _prefect_api() -> str | None:
    """Prefect is slow to load, so it is asked only if one of its settings files exists."""
    if "PREFECT_API_URL" in os.environ:
        return os.environ["PREFECT_API_URL"]
    home = Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()
    profiles = Path(os.environ.get("PREFECT_PROFILES_PATH", home / "profiles.toml"))
    if not any(path.is_file() for path in (profiles, Path("prefect.toml"), Path(".env"))):
        return None
    from prefect.settings import get_current_settings

    return get_current_settings().api.url
