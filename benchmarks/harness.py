"""What every benchmark shares: timing, data and tables."""

import os
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def best_time(function, repeats=3):
    """The shortest of several calls, in seconds. Warm up first what has to compile."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def data_file(name):
    path = Path(os.environ.get("MLLKDE_TEST_DATA", ROOT.parent / "shared" / "data")) / name
    if not path.exists():
        raise SystemExit(f"This benchmark needs {name}; set MLLKDE_TEST_DATA to its folder.")
    return path


def print_table(header, rows):
    """A Markdown table, printed as its rows arrive."""
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header), flush=True)
    for row in rows:
        cells = (_number(cell) if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)


def _number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
