"""Any number of rows of a known density, made only when they are read."""

from dataclasses import dataclass

import numpy as np

from kde_tasks.blocks import Array
from kde_tasks.known.names import known_density

_CHUNK_ROWS = 1024
_DRAWS = 0x6B6E6F


@dataclass(frozen=True)
class Draws:
    """A row depends on the seed and its own number alone, so a longer draw holds a shorter one."""

    name: str
    count: int
    seed: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return self.count, known_density(self.name).dims

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.float64)

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self.count)
        first, skipped = divmod(start, _CHUNK_ROWS)
        density = known_density(self.name)
        chunks = [
            density.sample(_CHUNK_ROWS, np.random.default_rng([self.seed, _DRAWS, chunk]))
            for chunk in range(first, max(first, (stop - 1) // _CHUNK_ROWS) + 1)
        ]
        return np.concatenate(chunks)[skipped : skipped + max(stop - start, 0)]
