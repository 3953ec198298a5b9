"""Which Prefect API a command uses, if any. Prefect is slow to load, so it is loaded last."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

lazy from httpx import HTTPStatusError
lazy from prefect import get_client
lazy from prefect.client.orchestration import SyncPrefectClient
lazy from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_URL,
    get_current_settings,
    temporary_settings,
)

from flows.stack import bypass_proxy, running_stack
from kde_tasks.errors import InputError
from storage import Store


def has_api(store: Store) -> bool:
    if "PREFECT_API_URL" in os.environ:
        return bool(os.environ["PREFECT_API_URL"])
    if running_stack(store):
        return True
    home = Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()
    profiles = Path(os.environ.get("PREFECT_PROFILES_PATH", home / "profiles.toml"))
    if not any(path.is_file() for path in (profiles, Path("prefect.toml"), Path(".env"))):
        return False
    _quieten()
    return bool(get_current_settings().api.url)


@contextmanager
def prefect_client(store: Store) -> Iterator[SyncPrefectClient]:
    """Use PREFECT_API_URL, or else the store's `mllkde up`, or else Prefect's own settings."""
    if not has_api(store):
        raise InputError(
            f"No Prefect server: run `mllkde up` on the store {store.location}, "
            "or set PREFECT_API_URL."
        )
    _quieten()
    settings: dict[Any, str] = {}
    stack = running_stack(store)
    if stack and os.environ.get("PREFECT_API_URL", stack.api).rstrip("/") == stack.api:
        bypass_proxy()
        password = stack.password_file.read_text().strip()
        settings = {PREFECT_API_URL: stack.api, PREFECT_API_AUTH_STRING: password}
    with temporary_settings(settings), get_client(sync_client=True) as client:
        _check(client)
        yield client


def check_no_secrets(parameters: Mapping[str, Any]) -> None:
    """The server keeps a run's parameters, and shows them."""
    for name, value in parameters.items():
        if name != "where" and re.search(r"\w://[^/\s]*:\S*@", str(value)):
            raise InputError(f"The address in {name} holds a password; put keys in AWS_* instead.")


def _quieten() -> None:
    """Prefect's log goes to its API: the terminal has the same lines as without Prefect."""
    os.environ.setdefault("DO_NOT_TRACK", "1")
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")


def _check(client: SyncPrefectClient) -> None:
    address = client.api_url.copy_with(username=None, password=None)
    silent = f"No Prefect API answers at {address}; start it, or unset PREFECT_API_URL."
    if client.api_healthcheck() is not None:
        raise InputError(silent)
    try:
        client.read_flows(limit=1)
    except HTTPStatusError as error:
        if error.response.status_code not in (401, 403):
            raise InputError(f"{silent} Its address ends in /api.") from None
        raise InputError(
            f"The Prefect API at {address} refuses access; set PREFECT_API_AUTH_STRING, "
            "or PREFECT_API_KEY for Prefect Cloud."
        ) from None
