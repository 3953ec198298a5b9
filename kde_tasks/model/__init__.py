"""What every estimator returns: a linear transform, and weighted sets of kernels."""

from kde_tasks.model.kernel_set import KernelSet, Shape
from kde_tasks.model.mixture import Density, Model
from kde_tasks.model.transform import Transform

__all__ = ["Density", "KernelSet", "Model", "Shape", "Transform"]
