"""What every estimator returns: a linear transform, and weighted sets of kernels."""

from kde_tasks.model.kernel_set import KernelSet, Shape, pack_triangles, unpack_triangles
from kde_tasks.model.mixture import Model
from kde_tasks.model.product import Product
from kde_tasks.model.scoring import Precision, log_sums
from kde_tasks.model.transform import Transform

Density = Model | Product

__all__ = [
    "Density",
    "KernelSet",
    "Model",
    "Precision",
    "Product",
    "Shape",
    "Transform",
    "log_sums",
    "pack_triangles",
    "unpack_triangles",
]
