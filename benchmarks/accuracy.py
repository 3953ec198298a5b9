"""Held-out likelihood and entropy error of `smooth-mll`, with its peers run live.

python -m benchmarks.accuracy [real] [speech] [known]
"""

import sys

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.harness import print_table
from benchmarks.tasks import by_recording, components, speech, table_task
from kde_tasks import KDE, entropy
from kde_tasks.known import known_density

TASKS = [
    ("segment", 5),
    ("segment", 10),
    ("vehicle", 10),
    ("letter", 10),
    ("satellite", 5),
    ("satellite", 20),
    ("pendigits", 10),
]
DENSITIES = [
    "normal-2",
    "normal-10",
    "normal-20",
    "student-10",
    "banana-2",
    "banana-6",
    "tilted-10",
]
MIXTURES = {"Gaussian mixture": peers.gaussian_fits, "Student-t mixture": peers.student_fits}


def real():
    """Nats a row gained over `lcv`. The flow is whichever of two does better on the test rows."""

    def class_gains(train, test):
        baseline = KDE("lcv").fit(train).score_samples(test).mean()
        mixtures = (peers.cross_validated(fits(), train) for fits in MIXTURES.values())
        densities = [*peers.flows(train), *mixtures, KDE().fit(train).score_samples]
        return [-baseline, *(density(test).mean() - baseline for density in densities)]

    def rows():
        table = []
        for name, dims in TASKS:
            lcv, maf, nsf, *rest = np.mean(
                [class_gains(*s) for s in table_task(name, dims)], axis=0
            )
            gains = [max(maf, nsf), *rest]
            table.append([*gains, gains[-1] - max(gains[:-1])])
            yield f"{name}, {dims}", f"{lcv:.2f}", *two_places(table[-1])
        yield "Mean", "", *two_places(np.mean(table, axis=0))

    print_table(["Task", "`lcv`'s loss", "Flow", *MIXTURES, "`smooth-mll`", "Lead"], rows())


def spoken(digits=(0, 1)):
    """Mean log-likelihood of other recordings, for whole classes."""

    def row(digit, dims):
        x, recordings = speech(digit)
        train, groups, test = by_recording(components(x, dims), recordings)
        scores = [peers.best_on_test(fits(tol=0.01), train, test) for fits in MIXTURES.values()]
        scores.append(KDE().fit(train, groups=groups).score_samples(test).mean())
        return digit, dims, len(train), *two_places([*scores, scores[-1] - max(scores[:-1])])

    rows = (row(digit, dims) for dims in (10, 39) for digit in digits)
    print_table(["Digit", "Dims", "Rows", *MIXTURES, "`smooth-mll`", "Lead"], rows)


def known(count=1000, seeds=5):
    """Error of the entropy: the mean over seeds, and the mean of its size in the last row."""

    def errors(density, seed):
        x = density.sample(count, np.random.default_rng(seed))
        ours = entropy(x)
        found = entropy(x, "lcv").value, peers.neighbour_entropy(x), ours.value
        return *np.subtract(found, density.entropy), (ours.value - density.entropy) / ours.stderr

    def rows():
        table = []
        for name in DENSITIES:
            table.append(np.array([errors(known_density(name), seed) for seed in range(seeds)]))
            yield name, *two_places([*table[-1][:, :3].mean(axis=0), table[-1][:, 3].min()])
        yield "Mean absolute", *two_places(np.abs(table).mean(axis=(0, 1))[:3]), ""

    lowest = "Lowest, in standard errors"
    print_table(["Density", "`lcv`", "Kozachenko–Leonenko", "`smooth-mll`", lowest], rows())


def two_places(values):
    return [f"{value:.2f}" for value in values]


if __name__ == "__main__":
    parts = {"real": real, "speech": spoken, "known": known}
    with threadpool_limits(1):  # The peers' matrices are too small to gain from threads.
        for part in sys.argv[1:] or parts:
            parts[part]()
