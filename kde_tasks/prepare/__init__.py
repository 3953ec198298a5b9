"""What is done to rows before an estimator sees them, blockwise at any size."""

from kde_tasks.prepare.basis import Basis, column_basis, component_basis
from kde_tasks.prepare.moments import Moments, moments
from kde_tasks.prepare.noise import add_noise
from kde_tasks.prepare.steps import find_steps
from kde_tasks.prepare.units import assign_folds, find_units

__all__ = [
    "Basis",
    "Moments",
    "add_noise",
    "assign_folds",
    "column_basis",
    "component_basis",
    "find_steps",
    "find_units",
    "moments",
]
