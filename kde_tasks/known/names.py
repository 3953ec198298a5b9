"""The known densities, by name."""

import functools
import re
from collections.abc import Callable

from kde_tasks.errors import InputError
from kde_tasks.known.densities import Banana, Known, NormalMixture, StudentT, tilted_normals

MOST_DIMS = 512


def _correlated(rho: float) -> list[list[float]]:
    return [[1, rho], [rho, 1]]


# Barnard's. The original of "DeLimaA" is not public; this one is from Zhang, King and Hyndman.
_FIXED = {
    "bimodal": ([0.4, 0.6], [[0], [4]], [[[1]], [[1]]]),
    "delima-a": ([0.5, 0.5], [[2, 2], [-1.5, -1.5]], [_correlated(-0.9), _correlated(0.3)]),
    "delima-c": ([0.5, 0.5], [[1, 1], [-1, -1]], [_correlated(0.5), _correlated(-0.5)]),
}
_FAMILIES: dict[str, Callable[[int], Known]] = {
    "normal": NormalMixture.standard,
    "student": StudentT,
    "banana": Banana,
    "tilted": tilted_normals,
}


@functools.cache
def known_density(name: str) -> Known:
    """One of Barnard's, such as `bimodal`, or a family and its dimensions, such as `banana-6`."""
    if name in _FIXED:
        return NormalMixture.of(*_FIXED[name])
    match = re.fullmatch(r"([a-z]+)-([1-9][0-9]{0,2})", name)
    if match and match[1] in _FAMILIES and int(match[2]) <= MOST_DIMS:
        return _FAMILIES[match[1]](int(match[2]))
    names = ", ".join([*_FIXED, *(f"{family}-D" for family in _FAMILIES)])
    raise InputError(
        f"There is no known density {name!r}; choose from {names}, with D from 1 to {MOST_DIMS}."
    )
