"""Compiled operations on all pairs of two sets of rows. None holds an n × n matrix."""

from kde_tasks.pairs.compiling import compiled, helper, read_only
from kde_tasks.pairs.farthest import farthest_distances
from kde_tasks.pairs.neighbours import kth_distances, nearest
from kde_tasks.pairs.ordering import spatial_order

__all__ = [
    "compiled",
    "farthest_distances",
    "helper",
    "kth_distances",
    "nearest",
    "read_only",
    "spatial_order",
]
