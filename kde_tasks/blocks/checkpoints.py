"""Keep the result of many stages in place of their blocks, which can be far larger."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from kde_tasks.blocks.engine import Engine, _stage_name
from kde_tasks.blocks.executor import Threads
from kde_tasks.blocks.rows import Array


def checkpointed(
    function: Callable[..., Array], count: int, engine: Engine, *arguments: Any, whole: bool = False
) -> Array:
    """`function(engine, *arguments)`, which gives `count` rows, unless the workspace has them.

    Done `whole`, it works in memory, and only its result is kept.
    """
    if not engine.workspace.durable:
        return function(engine, *arguments)
    name = _stage_name(function, count, arguments)
    result = engine.workspace.stage(lambda: name, count, count)
    inner = engine.workspace.within(f"{name}-blocks")
    try:
        if not result.has():
            own = Engine(Threads(1)) if whole else replace(engine, workspace=inner)
            result.write(slice(0, count), (function(own, *arguments),))
    except OSError:
        if not result.has():  # Or else another driver finished first, and cleared the blocks.
            raise
    inner.clear()
    return result.read()[0][:]


def all_checkpointed(
    function: Callable[..., Array], engine: Engine, steps: Iterable[tuple[int, tuple[Any, ...]]]
) -> list[Array]:
    """`checkpointed` for each step's count and arguments. Whole steps run side by side."""
    if not engine.whole_steps:
        return [checkpointed(function, count, engine, *arguments) for count, arguments in steps]
    serial = replace(engine, executor=Threads(1))
    tasks = [
        partial(checkpointed, function, count, serial, *arguments, whole=True)
        for count, arguments in steps
    ]
    return engine.executor.run(function.__name__.strip("_"), tasks)
