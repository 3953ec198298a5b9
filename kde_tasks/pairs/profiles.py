"""How a kernel falls with squared distance q, and sums of such terms without underflow.

Everything is in log₂. A Gaussian falls by rate·q, and a Student-t by power·log₂(1 + rate·q).
"""

import math
from typing import Any

from numba.extending import register_jitable

from kde_tasks.blocks import Array
from kde_tasks.pairs.compiling import helper, inlined
from kde_tasks.pairs.exponentials import RAISED_BITS, exp2, log2, raised_exp2
from kde_tasks.pairs.lanes import ceiling, filled, fma, load, maximum, spread, store

GAUSSIAN_RATE = 0.5 / math.log(2)

SHALLOW_BITS = 140
"""`shallow_total` is exact enough for a sum that is within this of the run's tallest kernel."""


@register_jitable
def lowest_log(array: Array) -> float:
    """Stands for log₂ 0 in this array's type. Unlike −∞, it can be subtracted from itself."""
    return -1e30 if array.itemsize == 4 else -1e300


@helper
def fall(q: float, rate: float, power: float) -> float:
    return rate * q if power == 0 else power * math.log2(1 + rate * q)


@helper
def log_terms(
    q: Array, size: int, heights: Array, first: int, rate: float, power: float, terms: Array
) -> Any:
    """Store each kernel's log-term, and return whole numbers that none exceeds."""
    top = filled(q, lowest_log(q))
    if power == 0:
        slope = filled(q, -rate)
        for kernel in range(size):
            term = fma(load(q, kernel), slope, spread(heights, first + kernel))
            store(terms, kernel, term)
            top = maximum(top, term)
    else:
        slope, exponent = filled(q, rate), filled(q, -power)
        # Two at a time, because one logarithm is a long chain. Runs are padded to an even length.
        for kernel in range(0, size, 2):
            log0 = log2(fma(load(q, kernel), slope, 1.0))
            log1 = log2(fma(load(q, kernel + 1), slope, 1.0))
            term0 = fma(log0, exponent, spread(heights, first + kernel))
            term1 = fma(log1, exponent, spread(heights, first + kernel + 1))
            store(terms, kernel, term0)
            store(terms, kernel + 1, term1)
            top = maximum(top, maximum(term0, term1))
    return ceiling(top)


@inlined
def shallow_total(q: Array, size: int, heights: Array, first: int, rate: float) -> Any:
    """A run's Gaussian terms as (top, total), in one pass that doesn't look for the greatest."""
    total, slope = filled(q, 0.0), filled(q, -rate)
    for kernel in range(0, size, 2):
        term0 = fma(load(q, kernel), slope, spread(heights, first + kernel))
        term1 = fma(load(q, kernel + 1), slope, spread(heights, first + kernel + 1))
        total = total + raised_exp2(term0) + raised_exp2(term1)
    top = ceiling(log2(total))
    return top - RAISED_BITS, total * exp2(0.0 - top)


@helper
def drop_terms(terms: Array, size: int, first: int, dropped: Array, first_query: int) -> Any:
    """Remove each query's `dropped` kernel if it is in this run, and return the new top."""
    for lane in range(min(terms.shape[1], len(dropped) - first_query)):
        kernel = dropped[first_query + lane] - first
        if 0 <= kernel < size:
            terms[kernel, lane] = -math.inf
    top = filled(terms, lowest_log(terms))
    for kernel in range(size):
        top = maximum(top, load(terms, kernel))
    return ceiling(top)


@helper
def drops_any(first: int, size: int, dropped: Array, first_query: int, lanes: int) -> bool:
    found = False
    for query in range(first_query, min(first_query + lanes, len(dropped))):
        found |= (dropped[query] >= first) & (dropped[query] < first + size)
    return found


@inlined
def raise_top(state: Array, slot: int, top: Any) -> Any:
    """Raise the running top in `slot`; return what the old sums and the new must be scaled by."""
    old = load(state, slot)
    new = maximum(old, top)
    store(state, slot, new)
    return exp2(old - new), exp2(top - new)
