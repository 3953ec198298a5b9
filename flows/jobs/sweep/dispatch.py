"""See every cell of a run saved: reused, computed whole in batches, or computed blockwise."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from flows.cluster import Cluster
from flows.job import WHOLE_SECONDS, Job
from flows.jobs.sweep.cells import Cell
from flows.jobs.sweep.compute import compute_cells, describe, no_answer
from flows.sizing import blockwise_memory
from kde_tasks.blocks import Engine, Threads
from kde_tasks.cross_fitting import FOLDS
from storage.runs.catalogue import all_runs
from storage.runs.reuse import find_saved
from storage.runs.tables import KEY, POSITION, Record
from storage.runs.writer import RunWriter

BATCH_SECONDS = 1.0
"""About the most that a batch of several cells takes, and so that a crash can lose."""
STAGE_SECONDS = 600.0
COMPILED_ROWS = 4000
"""A cell with fewer rows spends much of its time in the interpreter."""


class Dispatcher:
    """Each stage here can be retried, and then does only what it has not yet done."""

    def __init__(self, job: Job, run: RunWriter, dataset: str, total: int) -> None:
        self._job, self._run, self._dataset, self._total = job, run, dataset, total
        self._waiting: dict[str, list[Cell]] = defaultdict(list)
        self._unsaved: list[Record] = []
        self._searched = {run.id}
        self._large: set[str] = set()
        """The keys of the cells that may keep blocks in the store."""
        self._whole_folds: set[str] = set()
        """Those of them whose folds each suit one task's time and memory."""

    def finish(self, cells: Sequence[Cell]) -> None:
        for cell in cells:
            self._waiting[cell.key].append(cell)  # Two classes may have the very same rows.
        self._job.stage("Reuse saved cells", self._reuse)
        missing = [cell for cell, *_ in self._waiting.values()]
        if not missing:
            return
        small, large = self._job.split(missing, lambda cell: cell.work)
        wanted = max((max(it.work.memory, blockwise_memory(it.samples)) for it in large), default=0)
        slots, memory = self._job.cluster.slots(wanted)
        interpreted = sum(_seconds(cell) for cell in small if cell.samples < COMPILED_ROWS)
        with self._job.cluster.for_python(interpreted) as cluster:
            for wave in _runs_of(small, _seconds, STAGE_SECONDS * slots):
                self._job.stage(f"Compute {len(wave):,} cells", self._compute_whole, wave, cluster)
        self._large = {cell.key for cell in large}
        free = [] if self._job.block_rows else large
        self._whole_folds = {cell.key for cell in free if _has_small_folds(cell, memory)}
        # Where there are enough large cells for every slot, none need wait for another's blocks.
        share = sum(map(_seconds, large)) / (2 * slots)
        apart = [
            cell
            for cell in free
            if _seconds(cell) <= share and blockwise_memory(cell.samples) <= memory
        ]
        if apart:
            name = f"Compute {len(apart):,} large cells"
            self._job.stage(name, self._compute_whole, apart, self._job.cluster)
        for cell in sorted(large, key=_seconds):
            if cell.key in self._waiting:
                self._job.stage(str(cell), self._compute_shared, cell, slots)

    def _reuse(self) -> None:
        store = self._job.store
        runs = [run for run in all_runs(store) if run.id not in self._searched]
        for key, saved in find_saved(runs, "results", self._waiting).items():
            self._answer(key, saved, reused=True)
        self._searched.update(run.id for run in runs if run.has_ended)
        for key, (cell, *_) in list(self._waiting.items()):
            if cell.reason:
                self._answer(key, no_answer("na", cell.reason))
        self._save()

    def _compute_whole(self, cells: list[Cell], cluster: Cluster) -> None:
        self._reuse()  # Another driver may have finished some by now.
        cells = [cell for cell in cells if cell.key in self._waiting]
        slots, _ = cluster.slots(0)
        limit = 0 if self._large else min(BATCH_SECONDS, sum(map(_seconds, cells)) / (16 * slots))
        batches = _runs_of(cells, _seconds, limit)
        batches.sort(key=lambda batch: -max(limit, _seconds(batch[0])))
        # When a worker dies, Dask blames every task that it held. Only a cell alone is to blame.
        for cell, _ in self._compute_batches(batches, cluster):
            for _, error in self._compute_batches([[cell]], cluster):
                self._answer(cell.key, no_answer("failed", error))
        self._save()

    def _compute_batches(
        self, batches: list[list[Cell]], cluster: Cluster
    ) -> list[tuple[Cell, str]]:
        """Saves the answers as they come. Returns the cells whose task was lost, and why."""
        lost = []
        tasks = [partial(compute_cells, batch, self._serial_engine(batch[0])) for batch in batches]
        with closing(cluster.executor().stream("cells", tasks)) as finishing:
            for finished in finishing:
                for number, result in finished:
                    try:
                        answers = result()
                    except OSError:
                        raise
                    except Exception as error:
                        lost += [(cell, describe(error)) for cell in batches[number]]
                    else:
                        for cell, answer in zip(batches[number], answers, strict=True):
                            self._answer(cell.key, answer)
                self._save()
        return lost

    def _serial_engine(self, cell: Cell) -> Engine:
        if cell.key in self._large:
            workspace = self._job.store.workspace(cell.key)
            return Engine(Threads(1), workspace, whole_steps=cell.key in self._whole_folds)
        return Engine(Threads(1))

    def _compute_shared(self, cell: Cell, slots: int) -> None:
        self._reuse()
        if cell.key in self._waiting:
            engine = self._job.new_engine(cell.key, cell.work)
            if engine.workspace.durable and slots <= FOLDS:  # More slots need blocks to share.
                engine = replace(engine, whole_steps=cell.key in self._whole_folds)
            self._answer(cell.key, compute_cells([cell], engine)[0])
            self._save()

    def _answer(self, key: str, answer: Record, reused: bool = False) -> None:
        for cell in self._waiting.pop(key):
            self._unsaved.append(
                answer
                | {
                    "run": self._run.id,
                    "dataset": self._dataset,
                    "class": cell.rows.label,
                    "method": cell.method,
                    "protocol": cell.protocol,
                    "space": cell.basis and cell.basis.space,
                    "dims": cell.dims,
                    "samples": cell.samples,
                    "repeat": cell.repeat,
                    "reused": reused,
                    KEY: key,
                    POSITION: cell.position,
                }
            )
            if answer["status"] == "failed":
                self._job.notice(f"{cell} crashed. {answer['message']}")

    def _save(self) -> None:
        self._run.save("results", self._unsaved)
        saved, self._unsaved = self._unsaved, []
        self._job.progress("cells", self._run.counts["done"], self._total)
        for record in saved:
            # A crashed cell keeps its blocks, for a rerun with more memory, say.
            if record[KEY] in self._large and record["status"] != "failed":
                self._job.store.workspace(record[KEY]).clear()


def _seconds(cell: Cell) -> float:
    return cell.work.seconds


def _has_small_folds(cell: Cell, memory: float) -> bool:
    return cell.work.memory <= memory and _seconds(cell) <= FOLDS * WHOLE_SECONDS


def _runs_of[Item](
    items: Iterable[Item], size: Callable[[Item], float], limit: float
) -> list[list[Item]]:
    """Consecutive items, grouped so that no group of several is larger than the limit."""
    groups: list[list[Item]] = []
    room = 0.0
    for item in items:
        if not groups or size(item) > room:
            groups.append([])
            room = limit
        groups[-1].append(item)
        room -= size(item)
    return groups
