"""Complete the sets' settings by the likelihood of held-out rows."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.blocks.checkpoints import checkpointed
from kde_tasks.methods.training import Training
from kde_tasks.prepare.units import assign_folds
from kde_tasks.smooth.mixing import NEGLIGIBLE_GAIN, mix
from kde_tasks.smooth.problem import Problem
from kde_tasks.smooth.search import SHRINKAGES, Family, Judge, Trials
from kde_tasks.smooth.settings import Settings, as_numbers, from_numbers

JUDGED_ROWS = 1500
LEAST_ROWS = 6
HOPELESS = 0.15
"""Sizes stop growing once one trails the best smaller one by this many nats for each √column."""


def fold_count(rows: int) -> int:
    return min(10, max(3, round(rows / JUDGED_ROWS)))


def tune(
    training: Training,
    problem: Problem,
    sets: list[Settings],
    droppable: bool,
    engine: Engine,
    seed: int,
) -> list[Settings]:
    """The sets that stay, which are all of them unless they are `droppable`."""
    if len(training) < LEAST_ROWS:
        return _untuned(sets)
    arguments = training, problem, sets, droppable, seed
    return from_numbers(checkpointed(_tune, len(sets), engine, *arguments))


def _tune(
    engine: Engine,
    training: Training,
    problem: Problem,
    sets: list[Settings],
    droppable: bool,
    seed: int,
) -> Array:
    splits = _splits(training, training.groups, seed) or _splits(training, None, seed)
    folds = [_fold(training, problem, sets, *split, engine, seed) for split in splits]
    shares = np.concatenate([fold.weights for fold in folds])
    judge = Judge([fold.held_out for fold in folds], shares / shares.sum(), engine)
    searches: list[Trials] = []
    for own in sets:
        if droppable and _is_hopeless(own, searches, training.dims):
            break
        start = _start(own, searches[-1].best if searches else {})
        trials = judge.search([next(fold.families) for fold in folds], own, start)
        searches.append(trials)
        if "weight" in own:
            judge = judge.with_floor(trials.logs[np.argmax(trials.scores)] + np.log(own["weight"]))
    return as_numbers(mix(searches, judge.shares, droppable), len(sets))


def _splits(rows: Training, groups: Array | None, seed: int) -> list[tuple[Array, Array]]:
    """Masks of training and held-out rows, for as many folds as give enough rows to judge by.

    There are none if one group holds nearly all the rows.
    """
    count = len(rows)
    units = None if groups is None else np.unique(groups, return_inverse=True)[1]
    folds = assign_folds(count, units, seed, fold_count(count))
    random, found, judged = np.random.default_rng(seed), [], 0
    for fold in range(folds.max() + 1):
        kept, held_out = folds != fold, folds == fold
        if kept.mean() >= 1 / 3 and judged < JUDGED_ROWS * 2 / 3:
            spare = random.permutation(np.flatnonzero(held_out))[JUDGED_ROWS + count // 400 :]
            held_out[spare] = False
            found.append((kept, held_out))
            judged += held_out.sum()
    return found if judged >= min(count / 10, 100) else []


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
    engine: Engine,
    seed: int,
) -> _Fold:
    if problem.rank or training.dims**2 > 2 * len(training):
        # Coordinates with this many free values would flatter the rows that they were fitted to.
        inner = training.subset(np.flatnonzero(kept), engine)
        problem = Problem.of(inner, problem.listed, 0, problem.rank, engine, seed)
        judged = engine.select(training.x, np.flatnonzero(held_out))
        queries = problem.transform.apply_rows(judged, engine)
        return _Fold(problem.families(sets, engine), queries, training.weights[held_out])
    rows, places = problem.graph.rows, np.flatnonzero(held_out[problem.order])
    families = problem.families(sets, engine, np.flatnonzero(kept[problem.order]))
    return _Fold(families, engine.select(rows.x, places), rows.weights[places])


def _is_hopeless(own: Settings, searches: list[Trials], dims: int) -> bool:
    """Whether the sets so far show that a still smoother one won't help."""
    scores = [max(trials.scores) for trials in searches if "neighbours" in trials.best]
    allowed = NEGLIGIBLE_GAIN if "stride" in own else HOPELESS * math.sqrt(dims)
    return bool(scores) and scores[-1] < max(scores) - allowed


def _start(own: Settings, last: Settings) -> Settings:
    """Where a set's search begins. More neighbours than the last set's need less shrinkage."""
    if "neighbours" not in own:
        return {"shrinkage": 0.1 if own.get("regions", 1) > 1 else 0.0, "tail": 10.0, "scale": 1.0}
    last = last if "neighbours" in last else {"shift": 1.0, "shrinkage": 0.5}
    size = own["neighbours"]
    return {
        "shift": 1.0 if size < 15 and last["shift"] >= 1 else 0.6,
        "shrinkage": max(
            (less for less in SHRINKAGES if less < last["shrinkage"]), default=SHRINKAGES[0]
        ),
        "tail": 10.0,
        "scale": 1.4 if size < 15 else 1.0 if size < 40 else 0.7,
    }


def _untuned(sets: list[Settings]) -> list[Settings]:
    """With too few rows to hold any out, kernels are broad and round."""
    free = sum("weight" not in own for own in sets)
    share = (1 - sum(own.get("weight", 0) for own in sets)) / max(1, free)
    broad: Settings = {"shrinkage": 10.0, "tail": 5.0, "scale": 1.4, "weight": share}
    return [_start(own, {}) | broad | own for own in sets]
