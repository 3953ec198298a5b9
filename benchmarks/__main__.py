"""Run every benchmark of speed, or one with its own options.

python -m benchmarks
python -m benchmarks kernel diagonal
"""

import subprocess
import sys

from benchmarks.harness import ROOT

SPEED = [
    "features",
    "kernel",
    "smooth",
    "library",
    "files",
    "classifier",
    "startup",
    "growth",
    "scale",
]


def run(name, *options):
    """In a process of its own, so that one's threads and memory don't disturb the next."""
    print(f"\n## {name}", flush=True)
    return subprocess.run(
        [sys.executable, "-m", f"benchmarks.{name}", *options], cwd=ROOT
    ).returncode


if __name__ == "__main__":
    if len(sys.argv) == 1:
        failed = [name for name in SPEED if run(name)]
        sys.exit(f"These failed: {', '.join(failed)}" if failed else 0)
    if not (ROOT / "benchmarks" / f"{sys.argv[1]}.py").exists():
        sys.exit(f"{__doc__}\nThe benchmarks of speed are {', '.join(SPEED)}.")
    sys.exit(run(*sys.argv[1:]))
