"""Does the reported standard error match the spread of entropies over repeated samples?"""

import argparse

import numpy as np

from benchmarks.harness import print_table
from kde_tasks import entropy
from kde_tasks.known import known_density
from kde_tasks.methods import DEFAULT_METHOD

ROWS = 200


def normal(dims, rows):
    return lambda random: {"X": random.normal(size=(rows, dims))}


def grouped(sizes, within):
    """Rows that stray by `within` from their group's own draw."""
    groups = np.repeat(np.arange(len(sizes)), sizes)

    def draw(random):
        shared = random.normal(size=(len(sizes), 4))[groups]
        return {"X": shared + within * random.normal(size=shared.shape), "groups": groups}

    return draw


SAMPLES = {
    "Normal, 30 × 3": normal(3, 30),
    "Normal, 100 × 20": normal(20, 100),
    "A die": lambda random: {"X": random.integers(6, size=ROWS)},
    "Banana, d = 6, weighted": lambda random: {
        "X": known_density("banana-6").sample(ROWS, random),
        "sample_weight": random.exponential(size=ROWS),
    },
    "25 tight groups": grouped([8] * 25, 0.3),
    "20 groups of 1 to 20 rows": grouped(range(1, 21), 0.5),
    "8 loose groups": grouped([25] * 8, 1.0),
}


def measure(draw, method, repeats):
    found = [entropy(**draw(np.random.default_rng(seed)), method=method) for seed in range(repeats)]
    spread = np.std([estimate.value for estimate in found], ddof=1)
    reported = np.sqrt(np.mean([estimate.stderr**2 for estimate in found]))
    return spread, reported, spread / reported


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", default=DEFAULT_METHOD)
    parser.add_argument("--repeats", type=int, default=40)
    settings = parser.parse_args()
    print_table(
        ["Rows", "Spread", "Reported (root mean square)", "Ratio"],
        (
            [name, *measure(draw, settings.method, settings.repeats)]
            for name, draw in SAMPLES.items()
        ),
    )


if __name__ == "__main__":
    main()
