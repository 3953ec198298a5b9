"""Find the width that minimises a smooth loss, trying several widths at a time."""

import math
from collections.abc import Callable
from typing import Annotated

import numpy as np
from annotated_types import Interval

from kde_tasks.blocks import Array
from kde_tasks.errors import NoEstimate

Width = Annotated[float, Interval(gt=0, lt=math.inf)]
Losses = Callable[[Array], Array]

_OCTAVES = 40


def best_width(losses: Losses, guess: float, rough_losses: Losses | None = None) -> float:
    """The minimum near `guess`. `rough_losses` is a cheaper stand-in that gets close to it."""
    close = _descend(rough_losses or losses, math.log(guess), math.log(2))
    return math.exp(_descend(losses, close, math.log(2) / 10))


def _descend(losses: Losses, centre: float, step: float) -> float:
    """Slide five evenly spaced log-widths downhill, and interpolate between them.

    Unlike a bracket that closes in, this turns rounding in the losses into no more than rounding
    in the answer.
    """
    tried: dict[int, float] = {}
    middle = 0
    while abs(middle) * step < _OCTAVES * math.log(2):
        window = range(middle - 2, middle + 3)
        new = [place for place in window if place not in tried]
        tried.update(zip(new, losses(np.exp(centre + step * np.array(new))), strict=True))
        values = np.array([tried[place] for place in window])
        best = int(values.argmin()) - 2
        if abs(best) < 2:
            return centre + step * (middle + _lowest_point(values, best))
        middle += best
    raise NoEstimate("the best width shrinks to nothing, because rows repeat; try --unique")


def _lowest_point(values: Array, near: int) -> float:
    slope = np.polyder(np.linalg.solve(np.vander(np.arange(-2.0, 3.0)), values - values.min()))
    places = near + np.linspace(-1, 1, 401)
    slopes = np.polyval(slope, places)
    turns = np.flatnonzero((slopes[:-1] < 0) & (slopes[1:] >= 0))
    if len(turns) == 0:
        return near
    turn = turns[np.abs(places[turns] - near).argmin()]
    return float(np.interp(0, slopes[turn : turn + 2], places[turn : turn + 2]))
