"""Write one run: its plan first, then batches of rows, and its end last."""

import json
import os
import secrets
import socket
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from storage.runs.catalogue import BASES, END, HEARTBEAT_SECONDS, PARTS, PLAN, PROGRESS, runs_folder
from storage.runs.tables import POSITION, Record, joined, to_table, write_parquet
from storage.store import Store, package_version


class RunWriter:
    """Every method may be called again after it has failed."""

    def __init__(self, store: Store, plan: dict[str, Any]) -> None:
        started = datetime.now(UTC)
        # Ids sort by time, to a 4096th of a second.
        fraction = started.microsecond * 4096 // 10**6
        self.id = f"{started:%Y%m%d-%H%M%S}-{fraction:03x}{secrets.token_hex(2)}"
        self.counts: Counter[str] = Counter(done=0, reused=0, na=0, failed=0)
        self._store = store
        self._folder = runs_folder(store) / self.id
        self._plan = {"run": self.id, "started": started.isoformat(), **plan}
        self._tables: dict[str, list[pa.Table]] = defaultdict(list)
        self._ended = False

    def begin(self) -> None:
        self._store.create()
        (self._folder / PLAN).write_json({**self._plan, "version": package_version()})
        self._report()

    def save_bases(self, records: Sequence[Record]) -> None:
        (self._folder / BASES).write(json.dumps(records).encode())

    def save(self, name: str, records: Sequence[Record]) -> None:
        """Add rows, each with its key and position, to one of the run's tables."""
        if not records:
            return
        table = to_table(name, records)
        write_parquet(self._folder / PARTS / f"{name}-{len(self._tables[name])}.parquet", table)
        self._tables[name].append(table)
        if name == "results":
            self.counts["done"] += len(records)
            self.counts["reused"] += sum(record["reused"] for record in records)
            self.counts.update(record["status"] for record in records if record["status"] != "ok")

    def table(self, name: str) -> pa.Table:
        table = joined(name, self._tables.get(name, []))
        return table.sort_by(POSITION) if len(table) else table

    def end(self, state: str, message: str | None = None) -> None:
        for name in self._tables:
            write_parquet(self._folder / f"{name}.parquet", self.table(name))
        ended = datetime.now(UTC).isoformat()
        (self._folder / END).write_json(
            {"state": state, "ended": ended, "message": message, **self.counts}
        )
        self._ended = True
        (self._folder / PARTS).delete_folder()

    @contextmanager
    def alive(self) -> Iterator[None]:
        """Show readers that the run goes on, and record why it stops if it does so early."""
        stop = threading.Event()
        heartbeat = threading.Thread(target=self._beat, args=(stop,), daemon=True)
        heartbeat.start()
        try:
            yield
        except BaseException as error:
            crashed = isinstance(error, Exception)
            # The store may be what failed. The run then shows as interrupted.
            with suppress(OSError):
                if not self._ended:
                    self.end(*("failed", str(error)) if crashed else ("cancelled", None))
            raise
        finally:
            stop.set()
            heartbeat.join(1)
        with suppress(OSError):
            (self._folder / PROGRESS).delete()

    def _beat(self, stop: threading.Event) -> None:
        while not stop.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                self._report()

    def _report(self) -> None:
        driver = {"host": socket.gethostname(), "process": os.getpid()}
        now = datetime.now(UTC).isoformat()
        (self._folder / PROGRESS).write_json({"at": now, **driver, **self.counts})
