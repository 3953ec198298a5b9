"""Keep the result of many stages in place of their blocks, which can be far larger."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kde_tasks.blocks.engine import Engine, _stage_name
from kde_tasks.blocks.rows import Array


def checkpointed(
    function: Callable[..., Array], count: int, engine: Engine, *arguments: Any
) -> Array:
    """`function(engine, *arguments)`, which gives `count` rows, unless the workspace has them."""
    if not engine.workspace.durable:
        return function(engine, *arguments)
    name = _stage_name(function, count, arguments)
    result = engine.workspace.stage(lambda: name, count, count)
    inner = engine.workspace.within(f"{name}-blocks")
    try:
        if not result.has():
            made = function(replace(engine, workspace=inner), *arguments)
            result.write(slice(0, count), (made,))
    except OSError:
        if not result.has():  # Or else another driver finished first, and cleared the blocks.
            raise
    inner.clear()
    return result.read()[0][:]
