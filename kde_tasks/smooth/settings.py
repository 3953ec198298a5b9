"""What describes one set of kernels. Whatever a user leaves out is tuned."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict

import numpy as np
from annotated_types import Ge, Gt, Le, Lt

from kde_tasks.blocks import Array
from kde_tasks.errors import InputError

Neighbours = Annotated[int, Ge(2), Le(1000)]
Shift = Annotated[float, Ge(0), Le(2)]
Shrinkage = Annotated[float, Ge(-1), Le(1e6)]
"""Toward the pooled shape or, below zero, back toward a row's own unsmoothed one."""
Tail = Annotated[float, Gt(0)]
Scale = Annotated[float, Gt(0), Lt(math.inf)]


class Settings(TypedDict, total=False):
    __pydantic_config__ = {"extra": "forbid"}  # type: ignore[misc]  # noqa: RUF012

    neighbours: Neighbours
    """The set has a kernel for each row, shaped by this many neighbours."""
    stride: Annotated[int, Ge(1)]
    """Only one row in this many takes part, so that a neighbourhood reaches that much farther."""
    regions: Annotated[int, Ge(1), Le(100)]
    """Or else it has a kernel for each of this many regions."""
    shared: Literal[True]
    """Or else it has a kernel for each row, all with one bandwidth."""
    shift: Shift
    shrinkage: Shrinkage
    tail: Tail
    scale: Scale
    weight: Annotated[float, Gt(0), Le(1)]


_KINDS = {"neighbours", "regions", "shared"}
_TYPES = {"neighbours": int, "stride": int, "regions": int, "shared": bool}
_NAMES = list(Settings.__annotations__)


def check(sets: list[Settings]) -> None:
    if not sets or any(len(own.keys() & _KINDS) != 1 for own in sets):
        raise InputError("each of smooth-mll's sets needs one of neighbours, regions and shared")
    given = [own["weight"] for own in sets if "weight" in own]
    if len(given) < len(sets) and sum(given) >= 1:
        raise InputError("the weights given to smooth-mll's sets leave nothing for the others")


def is_complete(own: Settings) -> bool:
    shifts = "shift" in own or "neighbours" not in own
    return shifts and own.keys() >= {"shrinkage", "tail", "scale", "weight"}


def making_order(own: Settings) -> tuple[int, int, int]:
    """Regions come first, then the shared bandwidth, then ever wider neighbourhoods."""
    if "neighbours" in own:
        return 2, own.get("stride", 1), own["neighbours"]
    return "shared" in own, 0, own.get("regions", 0)


def as_json(own: Mapping[str, Any]) -> dict[str, Any]:
    """JSON has no infinity, so a Gaussian's tail is the text that `float` reads as one."""
    return {name: "inf" if own[name] == math.inf else own[name] for name in _NAMES if name in own}


def as_numbers(sets: Sequence[Mapping[str, Any]], count: int) -> Array:
    """A table of `count` rows, which a workspace can keep. NaN stands for nothing."""
    padded = [*sets, *[{}] * (count - len(sets))]
    return np.array([[own.get(name, math.nan) for name in _NAMES] for own in padded])


def from_numbers(table: Array) -> list[Settings]:
    rows: list[Any] = [
        {
            name: _TYPES.get(name, float)(value)
            for name, value in zip(_NAMES, row, strict=True)
            if not math.isnan(value)
        }
        for row in table.tolist()
    ]
    return [own for own in rows if own]
