"""Complete the sets' settings by the likelihood of held-out rows."""

import math
from dataclasses import replace

import numpy as np

from kde_tasks.blocks import Array
from kde_tasks.methods.training import Training
from kde_tasks.prepare.units import assign_folds
from kde_tasks.smooth.mixing import mix
from kde_tasks.smooth.problem import Problem
from kde_tasks.smooth.search import Judge
from kde_tasks.smooth.settings import Settings

JUDGED_ROWS = 1500
HOPELESS = 0.15
"""Sizes stop growing once one trails the best smaller one by this many nats for each √column."""


def fold_count(rows: int) -> int:
    return min(10, max(3, round(rows / JUDGED_ROWS)))


def splits(rows: Training, order: Array, seed: int) -> list[tuple[Array, Array]]:
    """Training and held-out row numbers of as many folds as it takes to have enough to judge by."""
    units = None if rows.groups is None else np.unique(rows.groups, return_inverse=True)[1]
    folds = assign_folds(len(rows), units, seed, fold_count(len(rows)))[order]
    random, found, wanted = np.random.default_rng(seed), [], JUDGED_ROWS
    for fold in range(folds.max() + 1):
        kept, held_out = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        if len(kept) >= 2 and wanted > JUDGED_ROWS / 3:
            held_out = np.sort(random.permutation(held_out)[: JUDGED_ROWS + len(rows) // 400])
            found.append((kept, held_out))
            wanted -= len(held_out)
    return found


def tune(
    problem: Problem, sets: list[Settings], folds: list[tuple[Array, Array]], droppable: bool
) -> list[Settings]:
    rows, engine = problem.graph.rows, problem.engine
    if not folds:
        return _untuned(sets)
    shares = rows.weights[np.concatenate([held_out for _, held_out in folds])]
    queries = [engine.select(rows.x, held_out) for _, held_out in folds]
    judge, searches, local_best = Judge(queries, shares / shares.sum(), engine), [], -math.inf
    last: Settings = {}
    families = zip(*(problem.families(sets, kept) for kept, _ in folds), strict=True)
    for own, in_folds in zip(sets, families, strict=True):
        trials = judge.search(in_folds, own, _start(own, last))
        searches.append(trials)
        if "weight" in own:
            fixed_part = trials.logs[int(np.argmax(trials.scores))] + math.log(own["weight"])
            judge = replace(judge, floor=np.logaddexp(judge.floor, fixed_part))
        if "neighbours" in own:
            last, local_best = trials.best, max(local_best, *trials.scores)
            if droppable and max(trials.scores) < local_best - HOPELESS * math.sqrt(rows.dims):
                break
    return mix(searches, judge.shares, droppable)


def _start(own: Settings, last: Settings) -> Settings:
    if "regions" in own:
        return {"shrinkage": 0.0, "tail": 10.0, "scale": 1.0}
    size = own["neighbours"]
    return {
        "shift": 1.0 if size < 15 else 0.6,
        "shrinkage": 0.0,
        "tail": 10.0,
        "scale": 1.6 if size < 15 else 1.0 if size < 40 else 0.7,
    }


def _untuned(sets: list[Settings]) -> list[Settings]:
    """With too few rows to hold any out, kernels are broad and round."""
    free = sum("weight" not in own for own in sets)
    share = (1 - sum(own.get("weight", 0) for own in sets)) / max(1, free)
    broad: Settings = {"shrinkage": 3.0, "tail": 5.0, "scale": 2.0, "weight": share}
    return [_start(own, {}) | broad | own for own in sets]
