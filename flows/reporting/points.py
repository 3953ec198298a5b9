"""A run's cells as points to plot: repeats averaged, and classes brought to equal sizes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from flows.summary import Record


@dataclass(frozen=True)
class Point:
    label: str
    method: str
    space: str
    dims: int
    samples: int
    entropy: float
    stderr: float
    off_scale: bool = False

    @property
    def level(self) -> int | None:
        """The number of components, or None for the data's own columns."""
        return None if self.space == "original" else self.dims


def points_of(records: Iterable[Record]) -> list[Point]:
    """Repeats share their rows, so averaging them does not shrink the standard error."""
    answered = (record for record in records if record["status"] == "ok")
    cells = grouped(
        answered, lambda r: (r["class"], r["method"], r["space"], r["dims"], r["samples"])
    )
    return [
        Point(*cell, fmean(r["entropy"] for r in repeats), fmean(r["stderr"] for r in repeats))
        for cell, repeats in cells.items()
    ]


def within_scale(points: Sequence[Point]) -> list[Point]:
    """One far row can cost a light-tailed method millions of nats, and flatten all the others."""
    ceilings = {}
    for level, own in by_level(points).items():
        low, middle = np.quantile([point.entropy for point in own], [0.1, 0.5])
        ceilings[level] = middle + max(8 * (middle - low), 25)
    return [
        replace(point, entropy=ceilings[point.level], stderr=0, off_scale=True)
        if point.entropy > ceilings[point.level]
        else point
        for point in points
    ]


def at_equal_size(points: Sequence[Point]) -> list[Point]:
    """Each class's points at the size that most classes have, the largest such if several tie."""
    classes = grouped(points, lambda point: point.label)
    sizes = {label: {point.samples for point in own} for label, own in classes.items()}
    holders = Counter(size for own in sizes.values() for size in own)
    chosen = {label: max(own, key=lambda it: (holders[it], it)) for label, own in sizes.items()}
    return [point for point in points if point.samples == chosen[point.label]]


def by_level(points: Iterable[Point]) -> dict[int | None, list[Point]]:
    """Fewest components first, and the data's own columns last."""
    levels = grouped(points, lambda point: point.level)
    return {level: levels[level] for level in sorted(levels, key=lambda k: (k is None, k))}


def level_name(level: int | None) -> str:
    return "all columns" if level is None else f"{level} component{'s' * (level > 1)}"


def grouped[Item, Key](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
