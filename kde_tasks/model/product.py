"""A density as a normalised product of Gaussian mixtures, which is what boosting makes."""

from dataclasses import dataclass, field
from typing import Any

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.model.mixture import Model
from kde_tasks.model.scoring import Precision


@dataclass(frozen=True)
class Product:
    factors: tuple[Model, ...]
    log_normaliser: float
    """ln of the product's integral."""
    tuned: dict[str, Any] = field(default_factory=dict)

    @property
    def dims(self) -> int:
        return self.factors[0].dims

    def log_density(
        self,
        x: Rows,
        engine: Engine,
        precision: Precision = "single",
        leave_out: Array | None = None,
    ) -> Array:
        logs = [factor.log_density(x, engine, precision, leave_out) for factor in self.factors]
        return sum(logs) - self.log_normaliser
