"""Where blocks of rows run and rest. Estimators written against this work at any size."""

from kde_tasks.blocks.engine import Engine
from kde_tasks.blocks.executor import DaskExecutor, Executor, Threads
from kde_tasks.blocks.rows import Array, Rows, pieces, take
from kde_tasks.blocks.workspace import MemoryWorkspace, Stage, Workspace

__all__ = [
    "Array",
    "DaskExecutor",
    "Engine",
    "Executor",
    "MemoryWorkspace",
    "Rows",
    "Stage",
    "Threads",
    "Workspace",
    "pieces",
    "take",
]
