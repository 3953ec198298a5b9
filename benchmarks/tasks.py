"""Real tables as training and test rows, for the accuracy benchmarks."""

import numpy as np
import pandas as pd

from benchmarks.harness import data_file
from kde_tasks.blocks import Engine
from kde_tasks.prepare import find_steps


def with_noise(x):
    """Uniform noise one step wide on rounded columns, so that no method gains from ties."""
    return x + find_steps(x, Engine()) * np.random.default_rng(0).uniform(-0.5, 0.5, x.shape)


def components(x, dims):
    x = x[:, np.ptp(x, axis=0) > 0]
    x = (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)
    return x @ np.linalg.svd(x, full_matrices=False)[2][:dims].T


def table_task(name, dims):
    """(train, test) for each of the file's four largest classes."""
    return class_splits(pd.read_csv(data_file(f"{name}.csv")), dims)


def class_splits(table, dims, ranks=slice(4)):
    table = table.drop_duplicates()
    labels = table["label"].astype(str).to_numpy()
    x = with_noise(table.drop(columns="label").to_numpy(float))
    names, sizes = np.unique(labels, return_counts=True)
    for name in names[np.argsort(-sizes, kind="stable")][ranks]:
        rows = components(x[labels == name], dims)
        rows = rows[np.random.default_rng(0).permutation(len(rows))]
        split = min(500, int(0.7 * len(rows)))
        yield rows[:split], rows[split : split + 500]


def speech(digit):
    """One spoken digit's frames, and the number of each one's recording."""
    table = pd.read_parquet(data_file("spoken_digits.parquet"))
    table = table[table["label"].astype(str) == str(digit)]
    x = table.drop(columns=["label", "recording", "speaker"]).to_numpy(float)
    return x, pd.factorize(table["recording"])[0]


def by_recording(x, recordings):
    """Training rows, their recordings, and test rows from a fifth of the recordings."""
    tested = np.random.default_rng(0).permutation(recordings.max() + 1)[recordings] % 5 == 0
    return x[~tested], recordings[~tested], x[tested]


def stacked_speech(count, dims):
    """Runs of consecutive frames' 13 cepstra as single rows, with each run's first recording."""
    table = pd.read_parquet(data_file("spoken_digits.parquet"))
    cepstra = table.drop(columns=["label", "recording", "speaker"]).to_numpy(float)[:, :13]
    runs = np.lib.stride_tricks.sliding_window_view(cepstra.ravel(), dims)[::13]
    starts = np.linspace(0, len(runs) - 1, count).astype(int)
    x = runs[starts]
    # Runs reach into the next recordings, so those are kept together in tens.
    return (x - x.mean(axis=0)) / x.std(axis=0), pd.factorize(table["recording"])[0][starts] // 10


def curved_sheet(count, dims, hidden=8):
    """A smooth, bent sheet of a few dimensions in many, with noise; every row is its own group."""
    random = np.random.default_rng(dims)
    waves = np.sin(random.normal(size=(count, hidden)) @ random.normal(0, 0.5, (hidden, dims)) + 1)
    return waves + 0.1 * random.normal(size=(count, dims)), np.arange(count)
