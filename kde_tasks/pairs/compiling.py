"""How the package's Numba code is compiled and called."""

from typing import Any

import numba
import numpy as np
from numpy.typing import DTypeLike

from kde_tasks.blocks import Array

compiled: Any = numba.njit(nogil=True, cache=True, error_model="numpy", no_cfunc_wrapper=True)
"""A serial function that Python calls. Threads and workers supply the parallelism."""

_INNER = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}

helper: Any = numba.njit(**_INNER, _nrt=False)
"""A function that only compiled code calls, and that allocates nothing."""

inlined: Any = numba.njit(**_INNER, _nrt=False, forceinline=True)
"""A helper that takes or returns `Lanes`, which must stay in registers."""

summing: Any = numba.njit(**_INNER, _nrt=False, forceinline=True, fastmath={"reassoc", "contract"})
"""A helper whose sums the compiler may reorder, and so vectorise."""


def read_only(array: Array, dtype: DTypeLike = np.float64) -> Array:
    """One array type for every input, since Numba compiles again for each layout and flag."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view
