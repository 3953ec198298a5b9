"""Compute cells. This is the part of a sweep that runs on workers."""

import itertools
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import Any

from flows.jobs.sweep import truth
from flows.jobs.sweep.cells import Cell
from flows.jobs.sweep.draws import draw_rows, repeat_seed
from kde_tasks.blocks import Engine, Rows
from kde_tasks.blocks.executor import Cancelled
from kde_tasks.blocks.rows import PIECE_BYTES
from kde_tasks.cross_fitting import class_entropy
from kde_tasks.errors import NoEstimate
from storage.runs.tables import Record


def compute_cells(cells: Sequence[Cell], engine: Engine) -> list[Record]:
    """Each cell's answer. Neighbouring cells of one class share one reading of its rows."""
    answers = []
    for _, neighbours in itertools.groupby(cells, lambda cell: cell.rows.label):
        same_class = list(neighbours)
        rows = same_class[0].rows
        small = 8 * rows.count * rows.x.shape[1] <= PIECE_BYTES and not engine.workspace.durable
        x: Rows = rows.x[:] if small else rows.x
        groups = rows.group_keys[:] if small and rows.group_keys else rows.group_keys
        answers += [attempt(_estimate, cell, x, groups, engine) for cell in same_class]
    return answers


def no_answer(status: str, message: str) -> Record:
    return {"seconds": 0.0, "status": status, "message": " ".join(message.split())}


def describe(error: Exception) -> str:
    if type(error).__name__ == "KilledWorker":
        return "Its workers kept dying, perhaps for lack of memory."
    return f"{type(error).__name__}: {error}"


def attempt(estimate: Callable[..., Record], *arguments: Any) -> Record:
    """The estimate with its status and seconds, whether it has an answer, has none or crashes."""
    start = time.perf_counter()
    try:
        answer = estimate(*arguments) | {"status": "ok"}
    except NoEstimate as reason:
        answer = no_answer("na", str(reason))
    except OSError, Cancelled, CancelledError:
        raise  # The store or the cluster failed, not this cell.
    except Exception as error:
        answer = no_answer("failed", describe(error))
    return answer | {"seconds": round(time.perf_counter() - start, 6)}


def _estimate(cell: Cell, x: Rows, groups: Rows | None, engine: Engine) -> Record:
    assert cell.basis is not None
    seed = repeat_seed(cell.seed, cell.repeat)
    x = truth.own_rows(cell, seed) if cell.known else x
    entropy = class_entropy(
        x,
        cell.basis,
        cell.method,
        options=cell.options,
        protocol=cell.protocol,
        seed=seed,
        engine=engine,
        groups=groups,
        index=draw_rows(x.shape[0], cell.samples, seed),
    )
    answer = {"entropy": entropy.value, "stderr": entropy.stderr}
    return answer | truth.against_truth(cell, x, seed, engine) if cell.known else answer
