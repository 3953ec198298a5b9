"""A method that makes every kind of kernel set, and densities rebuilt from `bandwidths` files."""

import numpy as np
from scipy.special import logsumexp

from kde_tasks.model import KernelSet, Model, Transform, pack_triangles
from tests import oracle


def fit_every_kind(training, engine, seed, *, turned: bool = False):
    random = np.random.default_rng(seed)
    x = training.x[:]
    count, dims = x.shape
    matrix = np.eye(dims) + random.normal(size=(dims, dims)) / (2 * dims) if turned else None
    transform = Transform(random.normal(size=dims), random.uniform(0.5, 2, dims), matrix)
    lower = np.tril(random.normal(size=(count, dims, dims)), -1) / (2 * dims) + np.eye(dims) / 2
    kinds = [
        ("spherical", random.uniform(0.3, 1, (count, 1)), np.inf, 2.0),
        ("diagonal", random.uniform(0.3, 1, (count, dims)), 3.0, 1.0),
        ("full", pack_triangles(lower).astype(np.float32), 10.0, 0.7),
        ("low-rank", random.uniform(0.2, 0.6, (count, 3, dims)).astype(np.float32), 5.0, 1.3),
    ]
    centres, log_weights = transform.apply(x), np.full(count, np.log(0.2 / count))
    sets = [
        KernelSet(shape, centres, widths, log_weights, training.sources, tail, scale)
        for shape, widths, tail, scale in kinds
    ]
    wide = np.full((1, 1), 2.0), np.log([0.2]), np.array([-1])
    sets.append(KernelSet("spherical", centres[:1], *wide, tail=8.0))
    ordered = tuple(kernels.in_spatial_order(engine) for kernels in sets)
    return Model(transform, ordered, {"tail": np.inf, "scale": np.float32(0.5)})


def log_density_of(kernels, queries, axes):
    """The density that one class's records describe, by brute force."""
    logs = []
    for _, own in kernels.groupby("set"):
        centres = own[[f"centre_{axis}" for axis in axes]].to_numpy()
        each = oracle.log_kernels(queries, centres, factors_of(own, axes), own["tail"].iloc[0])
        logs.append(each + np.log(own["weight"].to_numpy()))
    return logsumexp(np.hstack(logs), axis=1)


def factors_of(kernels, axes):
    if f"h_{axes[0]}" not in kernels:
        lower = np.zeros((len(kernels), len(axes), len(axes)))
        for row, column in zip(*np.tril_indices(len(axes)), strict=True):
            lower[:, row, column] = kernels[f"h_{axes[row]}_{axes[column]}"]
        return lower
    return oracle.diagonal(kernels[[f"h_{axis}" for axis in axes]].to_numpy())
