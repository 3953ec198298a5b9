"""Rough forecasts of time and memory. They decide where work runs, never its answer."""

from dataclasses import dataclass


def blockwise_memory(rows: int) -> float:
    """Bytes for a process that both steers a blockwise fit and computes its blocks."""
    return 2**28 + 200.0 * rows


@dataclass(frozen=True)
class Work:
    seconds: float
    """On one core."""
    memory: float
    """Bytes at the peak, if it is all done in memory."""

    @classmethod
    def of_pass(cls, rows: int, columns: int) -> "Work":
        """Reading and transforming rows."""
        return cls(1e-8 * rows * columns, 40.0 * rows * columns)

    @classmethod
    def of_fit(cls, method: str, rows: int, dims: int) -> "Work":
        if method == "gaussian":
            return cls.of_pass(rows, dims)
        if method == "smooth-mll":
            entries = min(dims, 64) * dims
            seconds = 0.02 + rows * (5e-5 + 4e-7 * entries) + 5e-11 * rows**2 * (dims + 8)
            return cls(seconds, rows * (4000 + 30.0 * entries))
        return cls(1e-3 + 1e-9 * rows**2 * (dims + 8) / 2, rows * (200 + 100.0 * dims))
