"""Dask arrays and data frames on their way in, and lazy results on their way out."""

import math
import sys
from collections.abc import Callable
from typing import Any

import dask
import numpy as np
lazy from distributed import default_client

from kde_tasks.blocks import Array, Engine, Rows, Stage, Threads
from kde_tasks.blocks.rows import PIECE_BYTES, TILE_ROWS, cut
from kde_tasks.errors import InputError
from kde_tasks.inputs import as_array


def as_table(data: Any) -> Any:
    """A two-dimensional Dask array whose chunks are whole rows."""
    array = data.to_dask_array() if hasattr(data, "to_dask_array") else data
    if array.ndim not in (1, 2):
        raise InputError(f"X must be a table of rows and columns, but has shape {array.shape}")
    array = array[:, None] if array.ndim == 1 else array
    return array if array.numblocks[1] == 1 else array.rechunk({1: -1})


def store_rows(data: Any, engine: Engine) -> Rows:
    """Compute the rows a block at a time, straight into the engine's workspace."""
    array = as_table(data)
    if math.isnan(array.shape[0]):
        array = array.copy().compute_chunk_sizes()
    count, columns = array.shape
    if not array.size:
        raise InputError(f"X is empty: it has shape {array.shape}")
    size = engine.block_rows or max(TILE_ROWS, 2 ** int(math.log2(PIECE_BYTES / (8 * columns))))
    stage = engine.workspace.stage(lambda: f"input-{size}-{array.name}", count, size)
    finished = stage.has()
    chunks = zip(cut(count, size), array.rechunk({0: size}).to_delayed().ravel(), strict=True)
    todo = [(block, chunk) for block, chunk in chunks if block.start not in finished]
    client = _active_client()
    if client is None or engine.workspace.durable:
        shipped = dask.delayed(stage, traverse=False)
        writes = [dask.delayed(_write)(shipped, block, chunk) for block, chunk in todo]
        dask.compute(*writes, scheduler=client or "threads")
    else:
        # Workers cannot reach this process's memory, so their blocks come here one by one.
        futures = client.compute([chunk for _, chunk in todo])
        for block, _ in todo:
            _write(stage, block, futures.pop(0).result())
    return stage.read()[0]


def lazily(function: Callable[[Array, Engine], Array], array: Any, like: Array) -> Any:
    """A function of checked rows, on each chunk. `like` is its result for no rows."""
    axes = "ij"[: like.ndim].replace("j", "k")
    return dask.array.blockwise(
        _apply,
        axes,
        array,
        "ij",
        # One key, so that a model travels once to each worker and not with every task.
        dask.delayed(function, traverse=False),
        None,
        new_axes=dict(zip(axes[1:], like.shape[1:], strict=True)),
        concatenate=True,
        meta=like,
        token="score",
    )


def _active_client() -> Any:
    if "distributed" not in sys.modules:
        return None
    try:
        return default_client()
    except ValueError:
        return None


def _write(stage: Stage, block: slice, chunk: Array) -> None:
    stage.write(block, (as_array(chunk, first_row=block.start),))


def _apply(chunk: Array, function: Callable[[Array, Engine], Array]) -> Array:
    rows = as_array(chunk, first_row=None) if len(chunk) else np.empty(chunk.shape)
    return function(rows, Engine(Threads(1)))
