"""What is done to rows before an estimator sees them, blockwise at any size."""

from kde_tasks.prepare.basis import Basis, column_basis, component_basis
from kde_tasks.prepare.moments import Moments, moments
from kde_tasks.prepare.steps import find_steps
from kde_tasks.prepare.units import assign_folds

__all__ = [
    "Basis",
    "Moments",
    "assign_folds",
    "column_basis",
    "component_basis",
    "find_steps",
    "moments",
]
