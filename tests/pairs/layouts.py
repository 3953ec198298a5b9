"""Awkward rows and kernels, for the pair operations' tests."""

import numpy as np

from kde_tasks.blocks import Engine
from kde_tasks.model import KernelSet, pack_triangles
from tests import oracle

SHAPES = ["spherical", "diagonal", "full", "low-rank"]
TOLERANCES = {"single": (1e-4, 1e-5), "double": (1e-10, 1e-12)}


def kernels_at(centres, sizes, shape, random, tail=np.inf, condition=3.0):
    """A set with random weights and orientations, and the same kernels for the oracle."""
    n, d = centres.shape
    axes = sizes[:, None] * condition ** -random.random((n, d))
    if shape == "spherical":
        widths, factors = sizes[:, None], sizes[:, None, None] * np.eye(d)
    elif shape == "diagonal":
        widths, factors = axes, oracle.diagonal(axes)
    elif shape == "full":
        turned = np.linalg.qr(random.normal(size=(n, d, d)))[0] * axes[:, :, None]
        factors = np.linalg.qr(turned, mode="r").transpose(0, 2, 1)
        widths = pack_triangles(factors)
    else:
        vectors = random.normal(size=(n, 5, d)) * sizes[:, None, None] / np.sqrt(d)
        widths = np.concatenate([axes[:, None], vectors], axis=1)
        factors = np.concatenate([oracle.diagonal(axes), vectors.transpose(0, 2, 1)], axis=2)
    weights = random.dirichlet(np.ones(n))
    kernels = KernelSet(shape, centres, widths, np.log(weights), np.arange(n), tail)
    return kernels.in_spatial_order(Engine()), factors, weights


def assert_within(got, expected, precision="single"):
    absolute, relative = TOLERANCES[precision]
    np.testing.assert_allclose(got, expected, atol=absolute, rtol=relative)


def layout(kind, n, d, random):
    """Centres, and the size of a kernel at each."""
    x, sizes = random.normal(size=(n, d)), random.uniform(0.05, 0.5, n)
    if kind == "offset":
        return x + 1e9, sizes
    if kind == "clusters":
        return x * 1e-3 + random.normal(size=(7, d))[random.integers(7, size=n)] * 1e5, sizes * 1e-3
    if kind == "curved":
        return np.column_stack([x[:, :1], x[:, :1] ** 2 + 0.05 * x[:, 1:]]), sizes
    if kind == "heavy":
        return x / np.abs(random.normal(size=(n, 1))) ** 2, sizes
    if kind == "widely scaled":
        scales = 10.0 ** random.uniform(-6, 6, n)
        return x * scales[:, None], sizes * scales
    factor = {"plain": 1, "tiny": 1e-40, "huge": 1e40}[kind]
    return x * factor, sizes * factor


LAYOUTS = ["plain", "offset", "clusters", "heavy", "widely scaled", "tiny", "huge"]
