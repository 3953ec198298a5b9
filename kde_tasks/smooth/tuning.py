"""Complete the sets' settings by the likelihood of held-out rows."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kde_tasks.blocks import Array, Rows
from kde_tasks.methods.training import Training
from kde_tasks.prepare.units import assign_folds
from kde_tasks.smooth.mixing import mix
from kde_tasks.smooth.problem import Problem
from kde_tasks.smooth.search import SHRINKAGES, Family, Judge
from kde_tasks.smooth.settings import Settings

JUDGED_ROWS = 1500
HOPELESS = 0.15
"""Sizes stop growing once one trails the best smaller one by this many nats for each √column."""


def fold_count(rows: int) -> int:
    return min(10, max(3, round(rows / JUDGED_ROWS)))


def tune(
    training: Training, problem: Problem, sets: list[Settings], droppable: bool, seed: int
) -> list[Settings]:
    splits = _splits(training, seed)
    if not splits:
        return _untuned(sets)
    folds = [_fold(training, problem, sets, *split, seed) for split in splits]
    shares = np.concatenate([fold.weights for fold in folds])
    judge = Judge([fold.held_out for fold in folds], shares / shares.sum(), problem.engine)
    searches, local_best, last = [], -math.inf, Settings()
    families = zip(*(fold.families for fold in folds), strict=True)
    for own, in_folds in zip(sets, families, strict=True):
        trials = judge.search(in_folds, own, _start(own, last))
        searches.append(trials)
        if "weight" in own:
            fixed_part = trials.logs[int(np.argmax(trials.scores))] + math.log(own["weight"])
            judge = judge.with_floor(fixed_part)
        if "neighbours" in own:
            last, local_best = trials.best, max(local_best, *trials.scores)
            if droppable and max(trials.scores) < local_best - HOPELESS * math.sqrt(training.dims):
                break
    return mix(searches, judge.shares, droppable)


def _splits(rows: Training, seed: int) -> list[tuple[Array, Array]]:
    """Masks of training and held-out rows, for as many folds as give enough rows to judge by."""
    units = None if rows.groups is None else np.unique(rows.groups, return_inverse=True)[1]
    folds = assign_folds(len(rows), units, seed, fold_count(len(rows)))
    random, found, wanted = np.random.default_rng(seed), [], JUDGED_ROWS
    for fold in range(folds.max() + 1):
        kept, held_out = folds != fold, folds == fold
        if kept.sum() >= 2 and wanted > JUDGED_ROWS / 3:
            spare = random.permutation(np.flatnonzero(held_out))[JUDGED_ROWS + len(rows) // 400 :]
            held_out[spare] = False
            found.append((kept, held_out))
            wanted -= held_out.sum()
    return found


class _Fold(NamedTuple):
    families: Iterator[Family]
    held_out: Rows
    weights: Array


def _fold(
    training: Training,
    problem: Problem,
    sets: list[Settings],
    kept: Array,
    held_out: Array,
    seed: int,
) -> _Fold:
    engine = problem.engine
    if problem.rank or training.dims**2 > 2 * len(training):
        # Here the coordinates were fitted so closely to the held-out rows that they'd flatter them.
        inner = training.subset(np.flatnonzero(kept), engine)
        problem = Problem.of(inner, problem.listed, 0, problem.rank, engine, seed)
        judged = training.subset(np.flatnonzero(held_out), engine)
        queries = problem.transform.apply_rows(judged.x, engine)
        return _Fold(problem.families(sets), queries, training.weights[held_out])
    rows, places = problem.graph.rows, np.flatnonzero(held_out[problem.order])
    families = problem.families(sets, np.flatnonzero(kept[problem.order]))
    return _Fold(families, engine.select(rows.x, places), rows.weights[places])


def _start(own: Settings, last: Settings) -> Settings:
    """Where a set's search begins. More neighbours than the last set's need less shrinkage."""
    if "regions" in own:
        return {"shrinkage": 0.0 if own["regions"] == 1 else 0.1, "tail": 10.0, "scale": 1.0}
    size, less = own["neighbours"], [s for s in SHRINKAGES if s < last.get("shrinkage", 0.5)]
    return {
        "shift": min(last.get("shift", 1.0), 1.0 if size < 15 else 0.6),
        "shrinkage": max(less, default=0.0),
        "tail": 10.0,
        "scale": 1.4 if size < 15 else 1.0 if size < 40 else 0.7,
    }


def _untuned(sets: list[Settings]) -> list[Settings]:
    """With too few rows to hold any out, kernels are broad and round."""
    free = sum("weight" not in own for own in sets)
    share = (1 - sum(own.get("weight", 0) for own in sets)) / max(1, free)
    broad: Settings = {"shrinkage": 10.0, "tail": 5.0, "scale": 2.0, "weight": share}
    return [_start(own, {}) | broad | own for own in sets]
