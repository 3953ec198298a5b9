"""Notice a spare text column whose values come in runs, which may mark groups or classes."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from kde_tasks.blocks import Array

TALLIED = 64


@dataclass(frozen=True)
class Runs:
    """A tally that adds up over blocks and files. It is plain JSON."""

    rows: int = 0
    changes: int = 0
    """Rows whose value differs from the one before."""
    counts: dict[str, int] = field(default_factory=dict)
    """Of the commonest values."""
    by_class: dict[str, str] | None = field(default_factory=dict)
    """Each class's only value, or None once a class has two."""

    @classmethod
    def of(cls, codes: Array, texts: list[str], classes: Array, labels: list[str]) -> Runs:
        filled = np.array([bool(text) for text in texts], bool)[codes]
        codes, classes = codes[filled], classes[filled]
        counts = np.bincount(codes)
        common = np.argsort(-counts, kind="stable")[:TALLIED]
        value = np.full(len(labels), -1)
        value[classes] = codes
        by_class = None
        if (value[classes] == codes).all():
            by_class = {labels[at]: texts[value[at]] for at in np.flatnonzero(value >= 0)}
        return cls(
            len(codes),
            int(np.count_nonzero(np.diff(codes))),
            {texts[code]: int(counts[code]) for code in common if counts[code]},
            by_class,
        )

    def __add__(self, other: Runs) -> Runs:
        by_class = None
        if self.by_class is not None and other.by_class is not None:
            merged = self.by_class | other.by_class
            by_class = merged if self.by_class.items() <= merged.items() else None
        counts = dict((Counter(self.counts) + Counter(other.counts)).most_common(TALLIED))
        return Runs(self.rows + other.rows, self.changes + other.changes, counts, by_class)

    @property
    def found(self) -> bool:
        """Whether values change far less often than if the rows were shuffled.

        A column that only restates the label is no cause for doubt.
        """
        if self.by_class is not None:
            return False
        by_chance = self.rows - sum(count**2 for count in self.counts.values()) / self.rows
        return self.changes < 0.6 * by_chance - np.sqrt(by_chance)
