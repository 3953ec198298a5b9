"""Squared distances from a tile of queries to a run of packed kernels or plain rows."""

from typing import Any

from kde_tasks.blocks import Array
from kde_tasks.pairs.compiling import helper, inlined
from kde_tasks.pairs.lanes import MANY_REGISTERS, filled, fma, load, maximum, spread, store
from kde_tasks.pairs.packing import DIAGONAL, FULL, STRIP, strips


@helper
def distances(
    form: int, coefficients: Array, first: int, size: int, x: Array, out: Array, scratch: Array
) -> None:
    """Store in `out` a vector of distances for each of `size` kernels, from the `first` on.

    Low-rank kernels raise `scratch[0]` to the factor by which a distance has cancelled.
    """
    start = first * coefficients.shape[2]
    if form == DIAGONAL:
        _diagonal(coefficients, start, size, x, out)
    elif form == FULL:
        _full(coefficients, start, size, x, out)
    else:
        _low_rank(coefficients, start, size, x, out, scratch)


@helper
def _diagonal(a: Array, start: int, size: int, x: Array, out: Array) -> None:
    stride = a.shape[2]
    # Where the registers allow, two kernels share each load of x; an odd one pairs with itself.
    for kernel in range(0, size, 2 if MANY_REGISTERS else 1):
        at, apart = start + kernel * stride, stride if kernel + 1 < size else 0
        q0 = q1 = filled(x, 0.0)
        for axis in range(len(x)):
            value = load(x, axis)
            z0 = fma(value, spread(a, at + 1), spread(a, at))
            z1 = fma(value, spread(a, at + apart + 1), spread(a, at + apart))
            q0, q1 = fma(z0, z0, q0), fma(z1, z1, q1)
            at += 2
        store(out, kernel, q0)
        if MANY_REGISTERS:
            store(out, kernel + 1, q1)


@inlined
def _two_forms(a: Array, at0: int, at1: int, x: Array, axes: int) -> Any:
    """The linear forms that start at two places, over the first `axes` axes."""
    z0, z1 = spread(a, at0), spread(a, at1)
    for axis in range(axes):
        value = load(x, axis)
        z0 = fma(value, spread(a, at0 + 1 + axis), z0)
        z1 = fma(value, spread(a, at1 + 1 + axis), z1)
    return z0, z1


@inlined
def _four_forms(a: Array, at0: int, at1: int, at2: int, at3: int, x: Array, axes: int) -> Any:
    if not MANY_REGISTERS:
        return _two_forms(a, at0, at1, x, axes) + _two_forms(a, at2, at3, x, axes)
    z0, z1, z2, z3 = spread(a, at0), spread(a, at1), spread(a, at2), spread(a, at3)
    for axis in range(axes):
        value = load(x, axis)
        z0 = fma(value, spread(a, at0 + 1 + axis), z0)
        z1 = fma(value, spread(a, at1 + 1 + axis), z1)
        z2 = fma(value, spread(a, at2 + 1 + axis), z2)
        z3 = fma(value, spread(a, at3 + 1 + axis), z3)
    return z0, z1, z2, z3


@helper
def _full(a: Array, start: int, size: int, x: Array, out: Array) -> None:
    dims = len(x)
    # The short rows that don't fill a group of four come first.
    loose = dims % 4 if MANY_REGISTERS else dims
    for kernel in range(size):
        at0 = start + kernel * a.shape[2]
        q = filled(x, 0.0)
        if dims % 2:
            z0 = fma(load(x, 0), spread(a, at0 + 1), spread(a, at0))
            q = z0 * z0
            at0 += 2
        for row in range(dims % 2, loose, 2):
            at1 = at0 + row + 2
            z0, z1 = _two_forms(a, at0, at1, x, row + 1)
            at0 = at1 + row + 3
            z1 = fma(load(x, row + 1), spread(a, at0 - 1), z1)
            q = fma(z1, z1, fma(z0, z0, q))
        for row in range(loose, dims, 4):
            at1, at2, at3 = at0 + row + 2, at0 + 2 * row + 5, at0 + 3 * row + 9
            z0, z1, z2, z3 = _four_forms(a, at0, at1, at2, at3, x, row + 1)
            at0 = at3 + row + 5
            x1 = load(x, row + 1)
            z1 = fma(x1, spread(a, at2 - 1), z1)
            z2, z3 = fma(x1, spread(a, at3 - 2), z2), fma(x1, spread(a, at0 - 3), z3)
            x2 = load(x, row + 2)
            z2, z3 = fma(x2, spread(a, at3 - 1), z2), fma(x2, spread(a, at0 - 2), z3)
            z3 = fma(load(x, row + 3), spread(a, at0 - 1), z3)
            q = fma(z3, z3, fma(z2, z2, fma(z1, z1, fma(z0, z0, q))))
        store(out, kernel, q)


@helper
def _low_rank(a: Array, start: int, size: int, x: Array, out: Array, scratch: Array) -> None:
    dims = len(x)
    count, axes = strips(dims)
    y, along = scratch[1 : 1 + STRIP], scratch[1 + STRIP :]
    rank, step = (a.shape[2] // count - 2 * axes) // (axes + 1), axes + 1
    at = start
    for kernel in range(size):
        whole = filled(x, 0.0)
        for form in range(rank):
            store(along, form, whole)
        for strip in range(count):
            part = filled(x, 0.0)
            for axis in range(axes):
                value = load(x, min(strip * axes + axis, dims - 1))
                z = fma(value, spread(a, at + 1), spread(a, at))
                store(y, axis, z)
                part = fma(z, z, part)
                at += 2
            whole = whole + part
            for form in range(0, rank, 4):
                z0, z1, z2, z3 = _four_forms(
                    a, at, at + step, at + 2 * step, at + 3 * step, y, axes
                )
                store(along, form, load(along, form) + z0)
                store(along, form + 1, load(along, form + 1) + z1)
                store(along, form + 2, load(along, form + 2) + z2)
                store(along, form + 3, load(along, form + 3) + z3)
                at += 4 * step
        explained = filled(x, 0.0)
        for form in range(rank):
            explained = fma(load(along, form), load(along, form), explained)
        q = maximum(0.0, whole - explained)
        store(out, kernel, q)
        store(scratch, 0, maximum(whole / (q + 1e-30), load(scratch, 0)))


@helper
def linear_forms(a: Array, run: int, x: Array, out: Array) -> None:
    """Store b + a·x for each of a run's (b, a…) forms, whose number is a multiple of four."""
    step = a.shape[2]
    for form in range(0, a.shape[1], 4):
        at = (run * a.shape[1] + form) * step
        z0, z1, z2, z3 = _four_forms(a, at, at + step, at + 2 * step, at + 3 * step, x, len(x))
        store(out, form, z0)
        store(out, form + 1, z1)
        store(out, form + 2, z2)
        store(out, form + 3, z3)


@helper
def euclidean(tile: Array, points: Array, first: int, size: int, out: Array) -> None:
    """As `distances`, to plain rows and with no metric."""
    dims = len(tile)
    for point in range(0, size, 2):
        at0, at1 = (first + point) * dims, (first + min(point + 1, size - 1)) * dims
        q0 = q1 = filled(tile, 0.0)
        for axis in range(dims):
            value = load(tile, axis)
            z0, z1 = value - spread(points, at0 + axis), value - spread(points, at1 + axis)
            q0, q1 = fma(z0, z0, q0), fma(z1, z1, q1)
        store(out, point, q0)
        store(out, point + 1, q1)
