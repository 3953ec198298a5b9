"""Show a job in the Prefect UI while it runs, and stop it when it is cancelled there."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from uuid import UUID

import httpx
from prefect import get_client, get_run_logger
from prefect.artifacts import create_link_artifact
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import ObjectNotFound

from flows.text import printable
from flows.watch import Watcher

POLL_SECONDS = 2


class FlowWatcher(Watcher):
    """Also passes everything on to the command's terminal."""

    shows_dashboard = True

    def __init__(self, run: FlowRun, terminal: Watcher) -> None:
        self.cancelled = False
        self._run, self._terminal = run, terminal
        self._log = get_run_logger()
        self._count: tuple[str, int, int | None] | None = None
        self._blocks = ""
        self._bar: UUID | None = None
        self._shown: tuple[float, str] | None = None

    def dashboard(self, address: str) -> None:
        self._log.info("The Dask dashboard is at %s", address)
        create_link_artifact(address, key="dask-dashboard", description="Dask's tasks and workers.")

    def doing(self, stage: str) -> None:
        self._blocks = ""
        self._terminal.doing(stage)

    def notice(self, text: str) -> None:
        self._log.info("%s", printable(text))
        self._terminal.notice(text)

    def progress(self, unit: str, done: int, total: int | None) -> None:
        self._count = unit, done, total
        self._terminal.progress(unit, done, total)

    def blocks(self, step: str, done: int, total: int) -> None:
        self._blocks = f"{step.replace('_', ' ')}: {done:,} of {total:,} blocks"
        self._terminal.blocks(step, done, total)

    @contextmanager
    def watching(self, stop_if_cancelled: bool) -> Iterator[None]:
        """A thread talks to the API, so that a slow server never holds up the job."""
        interrupts = stop_if_cancelled and _in_main_thread()
        handler = signal.signal(signal.SIGINT, signal.default_int_handler) if interrupts else None
        stop = threading.Event()
        thread = threading.Thread(
            target=copy_context().run, args=(self._watch, stop, interrupts), daemon=True
        )
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join(5 * POLL_SECONDS)
            if handler is not None:
                signal.signal(signal.SIGINT, handler)

    def _watch(self, stop: threading.Event, interrupts: bool) -> None:
        with get_client(sync_client=True) as client:
            last = False
            while not last:
                last = stop.wait(POLL_SECONDS)
                with suppress(httpx.HTTPError, ObjectNotFound):
                    self._show_progress(client)
                    if interrupts and not last and not self.cancelled:
                        self._stop_if_cancelled(client, stop)

    def _show_progress(self, client: SyncPrefectClient) -> None:
        unit, done, total = self._count or ("", 0, None)
        count = unit and (f"{done:,} of {total:,} {unit}" if total else f"{done:,} {unit}")
        finished = bool(total) and done == total
        text = "; ".join(filter(None, [count, "" if finished else self._blocks]))
        percent = round(100 * done / total, 1) if total else 0.0
        if not text or (percent, text) == self._shown:
            return
        if self._bar is None:
            bar = ArtifactCreate(
                key="progress",
                type="progress",
                data=percent,
                description=text,
                flow_run_id=self._run.id,
            )
            self._bar = client.create_artifact(bar).id
        else:
            client.update_artifact(self._bar, ArtifactUpdate(data=percent, description=text))
        self._shown = percent, text

    def _stop_if_cancelled(self, client: SyncPrefectClient, stop: threading.Event) -> None:
        state = client.read_flow_run(self._run.id).state
        if state and (state.is_cancelling() or state.is_cancelled()) and not stop.is_set():
            self.cancelled = True
            self.notice("The run was cancelled in Prefect.")
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
