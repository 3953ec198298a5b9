"""A density as a weighted sum of kernels."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.blocks.rows import cut
from kde_tasks.model.kernel_set import KernelSet
from kde_tasks.model.scoring import Precision, add_log_sums
from kde_tasks.model.transform import Transform


@dataclass(frozen=True)
class Model:
    """Sets of kernels in the coordinates that `transform` leads to."""

    transform: Transform
    sets: tuple[KernelSet, ...]
    tuned: dict[str, Any] = field(default_factory=dict)
    """What the method chose, as plain JSON values."""
    per_row: dict[str, Array] = field(default_factory=dict)
    """The method's diagnostics for each training row, in the caller's order."""

    @property
    def dims(self) -> int:
        return len(self.transform.scale)

    @cached_property
    def _scoring_order(self) -> list[KernelSet]:
        """Heavy tails and faint sets go last: the more is summed, the more they can skip."""
        return sorted(self.sets, key=lambda it: (len(it) > 1000, -it.tail, -it.log_weights[:1][0]))

    def log_density(
        self,
        x: Rows,
        engine: Engine,
        precision: Precision = "single",
        leave_out: Array | None = None,
    ) -> Array:
        """ln p at each row. `leave_out` names for each a training row whose kernels are removed."""
        if x.shape[0] == 0:
            return np.empty(0)
        queries = self.transform.apply_rows(x, engine)
        shift, total = self.transform.log_jacobian, None
        for kernels in self._scoring_order:
            total = add_log_sums(
                kernels, queries, engine, None, leave_out, precision, total, shift, len(self.sets)
            )[:, 0]
        assert total is not None
        if leave_out is None:
            return total
        return total - np.log1p(-sum(kernels.weights_of(leave_out) for kernels in self.sets))

    def sample(self, count: int, random: np.random.Generator) -> Array:
        weights = np.exp(np.concatenate([kernels.log_weights[:] for kernels in self.sets]))
        chosen = random.choice(len(weights), count, p=weights / weights.sum())
        points = np.empty((count, self.transform.dims))
        first = 0
        for kernels in self.sets:
            places = np.flatnonzero((chosen >= first) & (chosen < first + len(kernels)))
            batch = max(1, 2**21 // int(np.prod(kernels.widths.shape[1:])))
            for part in cut(len(places), batch):
                points[places[part]] = kernels.draw(chosen[places[part]] - first, random)
            first += len(kernels)
        return self.transform.invert(points)
