"""Does the reported standard error match the spread of entropies over repeated samples?"""

import argparse

import numpy as np

from benchmarks.harness import print_table
from kde_tasks import entropy
from kde_tasks.methods import DEFAULT_METHOD

ROWS = 400


def normal(dims, rows=ROWS):
    return lambda random: {"X": random.normal(size=(rows, dims))}


def banana(random, rows=ROWS):
    x = random.normal(size=(rows, 6))
    x[:, 1::2] = x[:, ::2] ** 2 + 0.3 * x[:, 1::2]
    return x


def grouped(sizes, within):
    """Rows that stray by `within` from their group's own draw."""
    groups = np.repeat(np.arange(len(sizes)), sizes)

    def draw(random):
        shared = random.normal(size=(len(sizes), 4))[groups]
        return {"X": shared + within * random.normal(size=shared.shape), "groups": groups}

    return draw


SAMPLES = {
    "Normal, d = 2": normal(2),
    "Normal, d = 10": normal(10),
    "Normal, d = 20, 100 rows": normal(20, 100),
    "Normal, d = 3, 30 rows": normal(3, 30),
    "Student-t, ν = 3, d = 5": lambda random: {"X": random.standard_t(3, (ROWS, 5))},
    "Banana, d = 6": lambda random: {"X": banana(random)},
    "Uniform, d = 1": lambda random: {"X": random.uniform(size=ROWS)},
    "Uniform, d = 3": lambda random: {"X": random.uniform(size=(ROWS, 3))},
    "A die": lambda random: {"X": random.integers(6, size=ROWS)},
    "Every row twice": lambda random: {"X": np.tile(banana(random, ROWS // 2), (2, 1))},
    "Exponential weights": lambda random: {
        "X": banana(random),
        "sample_weight": random.exponential(size=ROWS),
    },
    "50 tight groups": grouped([8] * 50, 0.3),
    "50 loose groups": grouped([8] * 50, 1.5),
    "28 groups of 1 to 28 rows": grouped(range(1, 29), 0.5),
    "10 groups": grouped([40] * 10, 0.7),
    "6 groups": grouped([60] * 6, 1.0),
}


def measure(draw, method, repeats):
    found = [entropy(**draw(np.random.default_rng(seed)), method=method) for seed in range(repeats)]
    spread = np.std([estimate.value for estimate in found], ddof=1)
    reported = np.sqrt(np.mean([estimate.stderr**2 for estimate in found]))
    return spread, reported, spread / reported


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", default=DEFAULT_METHOD)
    parser.add_argument("--repeats", type=int, default=60)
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
