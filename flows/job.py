"""What a job is given: a store, somewhere to compute, and someone who watches its stages."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from flows.cluster import Cluster, connect
from flows.settings.base import Stored
from flows.sizing import Work, block_bytes
from flows.watch import Watcher
from kde_tasks.blocks import Engine, Threads
from storage import Store, open_store
from storage.location import PassingFault

RETRY_DELAYS = [1.0, 3.0, 10.0, 30.0, 60.0]
LONG_STAGE_SECONDS, FURTHER_ROUNDS = 600.0, 5
"""A stage that lasts so long can meet several outages, so its retries start afresh."""
WHOLE_SECONDS = 120.0
"""Longer work is done blockwise, so that it can resume."""


def run_with_retries[Result](name: str, work: Callable[[], Result], watcher: Watcher) -> Result:
    for delay in RETRY_DELAYS:
        try:
            return work()
        except PassingFault as fault:
            watcher.notice(f"{fault} Trying “{name}” again in {delay:g} s.")
            time.sleep(delay)
    return work()


@dataclass(frozen=True)
class Job:
    store: Store
    cluster: Cluster
    watcher: Watcher
    block_rows: int | None = None
    run_stage: Callable[[str, Callable[[], Any], Watcher], Any] = run_with_retries
    flow_run: str | None = None
    schedule: str | None = None
    _noticed: set[str] = field(default_factory=set)

    def stage[Result](self, name: str, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run one named step, again if it meets a passing fault. Under Prefect it is a task."""
        self.watcher.doing(name)
        run = partial(self.run_stage, name, partial(function, *arguments), self.watcher)
        for _ in range(FURTHER_ROUNDS):
            began = time.monotonic()
            try:
                return run()
            except PassingFault:
                if time.monotonic() < began + LONG_STAGE_SECONDS:
                    raise
        return run()

    def notice(self, text: str) -> None:
        """Said once, though a job may read the same data several times."""
        if text not in self._noticed:
            self._noticed.add(text)
            self.watcher.notice(text)

    def progress(self, unit: str, done: int, total: int | None = None) -> None:
        self.watcher.progress(unit, done, total)

    def split[Item](
        self, items: Iterable[Item], work_of: Callable[[Item], Work]
    ) -> tuple[list[Item], list[Item]]:
        """Those that each run whole in one task, and those that need an `engine` of their own."""
        works = [(item, work_of(item)) for item in items]
        if self.block_rows or not works:
            return [], [item for item, _ in works]
        slots, memory = self.cluster.slots(max(work.memory for _, work in works))
        # An item that would keep the other slots waiting is better shared among them.
        share = sum(work.seconds for _, work in works) / (2 * slots)
        longest = min(WHOLE_SECONDS, max(share, 5.0 if self.cluster.is_dask else 0.05))
        small: list[Item] = []
        large: list[Item] = []
        for item, work in works:
            (small if work.seconds <= longest and work.memory <= memory else large).append(item)
        return small, large

    @contextmanager
    def engine(self, key: str, work: Work) -> Iterator[Engine]:
        """An engine that suits the work: in memory if it is small, or else blockwise.

        Blocks are kept under `key`, a digest of all that decides the answer, until the `with`
        ends without an error. So save the answer inside it, and open it inside a stage.
        """
        engine = self.new_engine(key, work)
        yield engine
        if engine.workspace.durable:
            self.store.workspace(key).clear()

    def new_engine(self, key: str, work: Work) -> Engine:
        """As `engine`, for a caller that clears the blocks itself."""
        if not (self.block_rows or self.cluster.needs_blocks(work)):
            return Engine(Threads(report=self.watcher.blocks))
        executor = replace(self.cluster.executor(), report=self.watcher.blocks)
        most = block_bytes(self.cluster.slots()[1])
        return Engine(executor, self.store.workspace(key), self.block_rows, most)


@contextmanager
def open_job(settings: Stored, watcher: Watcher, **context: Any) -> Iterator[Job]:
    """Check the store and the cluster, before anything is written."""
    store = open_store(settings.store)
    with connect(settings, store, watcher) as cluster:
        yield Job(store, cluster, watcher, getattr(settings, "block_rows", None), **context)
