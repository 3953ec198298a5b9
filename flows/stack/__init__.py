"""The stack of `mllkde up`, and how other commands on its store find it.

Its files hold secrets, so they lie in the user's own state folder and never in the store.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

lazy import psutil

from storage import Store


@dataclass(frozen=True)
class Stack:
    folder: str
    process: int
    started: float
    """Tells the process from a later one with the same id."""
    ui: str
    scheduler: str | None = None
    """None until everything is ready."""

    @property
    def api(self) -> str:
        return f"{self.ui}/api"

    @property
    def password_file(self) -> Path:
        return Path(self.folder, "password")

    @property
    def tls_file(self) -> Path:
        return Path(self.folder, "dask.pem")

    @contextmanager
    def announced(self) -> Iterator[None]:
        record = Path(self.folder, "stack.json")
        draft = record.with_suffix(".draft")
        draft.write_text(json.dumps(asdict(self)))
        draft.replace(record)
        try:
            yield
        finally:
            record.unlink(missing_ok=True)


def bypass_proxy() -> None:
    """A proxy could not reach this machine's loopback, and would be sent the password."""
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if direct != "*" and "127.0.0.1" not in direct.split(","):
        os.environ["no_proxy"] = f"127.0.0.1,{direct}".rstrip(",")


def state_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser() / "mllkde"


def stack_folder(store: Store) -> Path:
    name = hashlib.sha256(os.fsencode(store.location.url)).hexdigest()[:16]
    return state_folder() / name


def starting_or_running(store: Store) -> Stack | None:
    try:
        stack = Stack(**json.loads((stack_folder(store) / "stack.json").read_text()))
    except OSError:
        return None
    try:
        process = psutil.Process(stack.process)
        same = abs(process.create_time() - stack.started) < 2
        return stack if same and process.status() != psutil.STATUS_ZOMBIE else None
    except psutil.Error:
        return None


def running_stack(store: Store) -> Stack | None:
    stack = starting_or_running(store)
    return stack if stack and stack.scheduler else None
