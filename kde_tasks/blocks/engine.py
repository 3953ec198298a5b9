"""Apply a function to the blocks of an array's rows, on any executor and workspace."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
lazy from dask.tokenize import tokenize

from kde_tasks.blocks.executor import Executor, Threads, usable_cores
from kde_tasks.blocks.rows import TILE_ROWS, Array, DerivedRows, Rows, cut, take
from kde_tasks.blocks.workspace import MemoryWorkspace, Stage, Workspace

BLOCK_BYTES = 2**26
# The least arithmetic that repays a task: a thread's wake-up, or a scheduler and stored reads.
THREAD_GRAIN = 4e6
DURABLE_GRAIN = 5e8
# What it costs to read or write a value, in multiply-adds.
MEMORY_VALUE_COST = 4
DURABLE_VALUE_COST = 100
FEW_BLOCKS = 16


@dataclass(frozen=True)
class Engine:
    """An executor and a workspace. The default is this process's threads and memory.

    A block function is a module-level `function(block: slice, *arguments)`. It reads what it
    needs from its `Rows` arguments and changes none of them. Two hints size the blocks: `width`,
    the float64 values that a task holds per row of its block, and `cost`, the multiply-adds per
    row. The executor has no say, so checkpoints don't depend on the cluster.
    """

    executor: Executor = field(default_factory=Threads)
    workspace: Workspace = field(default_factory=MemoryWorkspace)
    block_rows: int | None = None
    """Forces the size of every block; a multiple of 128."""
    block_bytes: int = BLOCK_BYTES
    """The most that a block may hold. It is lowered only for workers with little memory."""
    whole_steps: bool = False
    """Whether each step of `all_checkpointed` is small enough for one task to do in memory."""

    def map(
        self,
        function: Callable[..., Array | tuple[Array, ...]],
        count: int,
        *arguments: Any,
        width: float = 1,
        cost: float = 0,
        unit: int = 1,
        least: int = 0,
    ) -> tuple[Rows, ...]:
        """Arrays of `count` rows, made by block. Blocks that the workspace has are not redone.

        Each row made may stand for `unit` rows of data; the hints are then per row of data.
        Work whose cost per row falls as blocks grow can ask for `least` rows in each.
        """
        size = self._block_size(count * unit, width, cost, least) // unit
        name = partial(_stage_name, function, count, size, arguments)
        stage = self.workspace.stage(name, count, size)
        finished = stage.has()
        blocks = [block for block in cut(count, size) if block.start not in finished]
        tasks = [partial(_fill, stage, function, block, arguments) for block in blocks]
        self.executor.run(function.__name__.strip("_"), tasks)
        return stage.read()

    def derive(
        self, function: Callable[..., Array], count: int, *arguments: Any, **hints: Any
    ) -> Rows:
        """As `map`, for one array that costs less to make for each reader than to store."""
        if not self.workspace.durable:
            return self.map(function, count, *arguments, **hints)[0]
        first = function(slice(0, 1), *arguments)
        return DerivedRows(function, arguments, (count, *first.shape[1:]), first.dtype)

    def collect[Result](
        self,
        function: Callable[..., Result],
        count: int,
        *arguments: Any,
        width: float = 1,
        cost: float = 0,
    ) -> list[Result]:
        """Each block's small result, in the order of the rows, for the caller to merge."""
        blocks = cut(count, self._block_size(count, width, cost))
        tasks = [partial(function, block, *arguments) for block in blocks]
        return self.executor.run(function.__name__.strip("_"), tasks)

    def put(self, array: Array) -> Rows:
        """Rest an array of the caller's in the workspace, so that tasks get only its address."""
        if not self.workspace.durable:
            return array
        size = self._block_size(len(array), math.prod(array.shape[1:]), 0)
        stage = self.workspace.stage(
            partial(_stage_name, Engine.put, size, array), len(array), size
        )
        finished = stage.has()
        for block in cut(len(array), size):
            if block.start not in finished:
                stage.write(block, (array[block],))
        return stage.read()[0]

    def select(self, rows: Rows, index: Array) -> Rows:
        """The rows at `index`, in that order."""
        if not self.workspace.durable:
            return take(rows, index)
        width = 2 * math.prod(rows.shape[1:])
        return self.map(_select, len(index), rows, self.put(index), width=width)[0]

    def _block_size(self, count: int, width: float, cost: float, least: int = 0) -> int:
        if self.block_rows is not None:
            return self.block_rows
        if self.workspace.durable:
            grains = count * max(cost, DURABLE_VALUE_COST * width) / DURABLE_GRAIN
        else:
            grains = count * max(cost, MEMORY_VALUE_COST * width) / THREAD_GRAIN
        # More work gets both more and longer tasks.
        blocks = max(1.0, min(grains, 2 * math.sqrt(grains)))
        if not self.workspace.durable:
            # Short tasks contend for the interpreter, so there are few unless each is long.
            blocks = min(blocks, max(4 * usable_cores(), grains / 400))
        rows = min(max(count / blocks, least), self.block_bytes / (8 * width))
        if rows >= count:
            return max(count, 1)
        size = max(TILE_ROWS, 2 ** int(math.log2(rows)))
        if least or count > FEW_BLOCKS * size:
            return size  # Blocks are then nodes of the spatial order's tree, and so compact.
        # Among few blocks, a short or odd one would leave a core idle.
        pairs = math.ceil(count / size / 2)
        return TILE_ROWS * math.ceil(count / (2 * pairs * TILE_ROWS))


def _fill(stage: Stage, function: Callable[..., Any], block: slice, arguments: Any) -> None:
    made = function(block, *arguments)
    stage.write(block, (made,) if isinstance(made, np.ndarray) else tuple(made))


def _select(block: slice, rows: Rows, index: Rows) -> Array:
    return take(rows, index[block])


def _stage_name(function: Callable[..., Any], *inputs: Any) -> str:
    token = tokenize(function.__module__, function.__qualname__, inputs, ensure_deterministic=True)
    return f"{function.__name__.strip('_')}-{token}"
