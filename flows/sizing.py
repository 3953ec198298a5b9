"""Rough forecasts of time and memory. They decide where work runs, never its answer."""

import math
from dataclasses import dataclass

lazy from distributed.system import MEMORY_LIMIT  # It knows a container's limit.

from kde_tasks.blocks.engine import BLOCK_BYTES
from kde_tasks.blocks.executor import usable_cores
from kde_tasks.errors import InputError

DRIVER_MEMORY = 2**30
"""What the work in the driver's own process may hold at once, on any machine."""
LEAST_BLOCK_BYTES = 2**22


@dataclass(frozen=True)
class Work:
    seconds: float
    """On one core."""
    memory: float
    """Bytes at the peak, if it is all done in memory."""

    @classmethod
    def of_pass(cls, rows: int, columns: int) -> Work:
        """Reading and transforming rows."""
        return cls(1e-8 * rows * columns, 40.0 * rows * columns)

    @classmethod
    def of_fit(cls, method: str, rows: int, dims: int) -> Work:
        if method == "gaussian":
            reading = cls.of_pass(rows, dims)
            return cls(1e-3 + reading.seconds, reading.memory)
        if method == "smooth-mll":
            entries = min(dims, 64) * dims
            seconds = 0.045 + rows * (2e-4 + 8e-7 * entries) + 2.5e-11 * rows**2 * (dims + 8)
            return cls(seconds, rows * (4000 + 30.0 * entries))
        per_row, per_pair = (3e-5, 2e-8) if method == "mll" else (7e-6, 4e-9)
        seconds = 2e-3 + rows * per_row + rows**2 * per_pair * max(1, dims / 30)
        return cls(seconds, rows * (200 + 100.0 * dims))


def thread_memory(wanted: float) -> float:
    """What this process's threads may hold together. Only a large wish asks the system."""
    if wanted <= DRIVER_MEMORY:
        return DRIVER_MEMORY
    return max(DRIVER_MEMORY, min(usable_cores() * DRIVER_MEMORY / 2, MEMORY_LIMIT / 4))


def block_bytes(task_memory: float) -> int:
    """A power of two, and the same from 1 GiB a thread up, so checkpoints suit most clusters."""
    if task_memory < 4 * LEAST_BLOCK_BYTES:
        raise InputError("The workers have too little memory for this; give each thread 1 GiB.")
    return min(BLOCK_BYTES, 2 ** int(math.log2(task_memory / 4)))


def blockwise_memory(rows: int) -> float:
    """Bytes for a process that both steers a blockwise fit and computes its blocks."""
    return 4 * BLOCK_BYTES + 300.0 * rows
