"""What describes one set of kernels. Whatever a user leaves out is tuned."""

import math
from typing import Annotated, Any

from annotated_types import Ge, Gt, Le, Lt
from typing_extensions import TypedDict

from kde_tasks.errors import InputError

Neighbours = Annotated[int, Ge(2), Le(1000)]
Shift = Annotated[float, Ge(0), Le(2)]
Shrinkage = Annotated[float, Ge(0), Le(1e6)]
Tail = Annotated[float, Gt(0)]
Scale = Annotated[float, Gt(0), Lt(math.inf)]


class Settings(TypedDict, total=False):
    __pydantic_config__ = {"extra": "forbid"}  # type: ignore[misc]  # noqa: RUF012

    neighbours: Neighbours
    """The set has a kernel for each row, shaped by this many neighbours."""
    regions: Annotated[int, Ge(1), Le(100)]
    """Or else it has one for each of this many regions."""
    shift: Shift
    shrinkage: Shrinkage
    tail: Tail
    scale: Scale
    weight: Annotated[float, Gt(0), Le(1)]


def check(sets: list[Settings]) -> None:
    if not sets or any(("neighbours" in own) == ("regions" in own) for own in sets):
        raise InputError("each of smooth-mll's sets needs either neighbours or regions")
    given = [own["weight"] for own in sets if "weight" in own]
    if len(given) < len(sets) and sum(given) >= 1:
        raise InputError("the weights given to smooth-mll's sets leave nothing for the others")


def is_complete(own: Settings) -> bool:
    shifts = "shift" in own or "regions" in own
    return shifts and own.keys() >= {"shrinkage", "tail", "scale", "weight"}


def as_json(own: Settings) -> dict[str, Any]:
    """JSON has no infinity, so a Gaussian's tail is the text that `float` reads as one."""
    ordered = {name: own[name] for name in Settings.__annotations__ if name in own}  # type: ignore[literal-required]
    return ordered | ({"tail": "inf"} if math.isinf(own["tail"]) else {})
