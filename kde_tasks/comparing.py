"""Compare classes, by scoring held-out rows of each under the densities of all."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kde_tasks.blocks import Array, Engine, Rows, take
from kde_tasks.cross_fitting import FOLDS, Scores, check_has_entropy
from kde_tasks.errors import InputError, NoEstimate
from kde_tasks.fitting import Fitter
from kde_tasks.model import Precision
from kde_tasks.posterior import log_posteriors
from kde_tasks.prepare import Basis, assign_folds
from kde_tasks.prepare.prepared import Prepared, prepare
from kde_tasks.prepare.units import hash_rows, units_of

MOST_CLASSES = 500
# Past these, a sample of each class's held-out rows is scored.
SCORED_ROWS = 100_000
HELD_VALUES = 2**25


@dataclass(frozen=True)
class Comparison:
    """In nats. In each (k, k) matrix, a row is the class scored and a column the class fitted."""

    cross_entropy: Array
    cross_entropy_stderr: Array
    divergence: Array
    """KL(row ‖ column): a row's cross-entropies, less its own entropy."""
    divergence_stderr: Array
    mutual_information: float
    """Between features and label, among the classes that have an estimate."""
    mutual_information_stderr: float
    samples: Array
    reasons: dict[int, str]
    """Why a class has no estimate, and so NaN in its row and column."""
    classes: Array
    """The classes' labels, or their numbers."""


def compare_classes(
    classes: Sequence[Rows],
    basis: Basis,
    method: str,
    *,
    options: Mapping[str, Any] | None = None,
    seed: int = 0,
    engine: Engine,
    weights: Sequence[Array | None] | None = None,
    groups: Sequence[Array | None] | None = None,
    indexes: Sequence[Array | None] | None = None,
    precision: Precision = "single",
) -> Comparison:
    """Each class's raw rows, with what `class_entropy` takes. A group has one number everywhere."""
    count = len(classes)
    if count > MOST_CLASSES:
        raise InputError(f"{count:,} classes are too many to compare; the limit is {MOST_CLASSES}")
    nothing = [None] * count
    members: dict[int, Prepared] = {}
    origins, reasons, samples = [], {}, np.zeros(count, int)
    given = zip(classes, weights or nothing, groups or nothing, indexes or nothing, strict=True)
    for number, (x, weight, group, index) in enumerate(given):
        samples[number] = x.shape[0] if index is None else len(index)
        try:
            rows = prepare(
                x, basis, engine, noise_seed=seed, weights=weight, groups=group, index=index
            )
            check_has_entropy(rows, basis, engine)
        except NoEstimate as error:
            reasons[number] = str(error)
        else:
            members[number] = rows
            origins.append((x, group, slice(None) if index is None else index))
    scores = {}
    if members:
        units, folds = _units_and_folds(list(members.values()), origins, seed, engine)
        fit = Fitter(method, options or {}, seed, engine)
        parts = _cross_scores(members, folds, fit, precision, reasons, count)
        scores = {
            number: Scores.of(replace(rows, units=unit), parts[number])
            for (number, rows), unit in zip(members.items(), units, strict=True)
            if number not in reasons
        }
    sizes = [len(members[c]) if (w := members[c].weights) is None else w.sum() for c in scores]
    return Comparison(
        *_matrices(scores, count, basis.log_jacobian),
        *_mutual_information(scores, np.array(sizes, float)),
        samples,
        reasons,
        np.arange(count),
    )


def _units_and_folds(
    members: list[Prepared], origins: list[tuple[Rows, Any, Any]], seed: int, engine: Engine
) -> tuple[list[Array], list[Array]]:
    """Each class's units, numbered across all classes, and its folds."""
    ends = np.cumsum([len(rows) for rows in members])
    groups = [group[index] for _, group, index in origins if group is not None]
    present = [np.unique(group) for group in groups]
    if present and len(np.unique(np.concatenate(present))) < sum(map(len, present)):
        # A speaker held out of one class must be held out of all, or the others would know them.
        hashes = np.concatenate([hash_rows(x, engine)[index] for x, _, index in origins])
        joint = units_of(hashes, np.concatenate(groups))
        assert joint is not None
        folds = assign_folds(len(joint), joint, seed, FOLDS)
        return np.split(joint, ends[:-1]), np.split(folds, ends[:-1])
    units = [
        (np.arange(len(rows)) if rows.units is None else rows.units) + (end - len(rows))
        for rows, end in zip(members, ends, strict=True)
    ]
    return units, [assign_folds(len(rows), rows.units, seed, FOLDS) for rows in members]


def _cross_scores(
    members: dict[int, Prepared],
    folds: list[Array],
    fit: Fitter,
    precision: Precision,
    reasons: dict[int, str],
    count: int,
) -> dict[int, list[tuple[Array, Array]]]:
    """For each class and fold, the rows scored and their log-densities under every class."""
    engine, random = fit.engine, np.random.default_rng(fit.seed)
    dims = next(iter(members.values())).x.shape[1]
    quota = max(1, min(SCORED_ROWS // FOLDS, HELD_VALUES // (count * (FOLDS * count + dims))))
    parts: dict[int, list[tuple[Array, Array]]] = {number: [] for number in members}
    for fold in range(max(assigned.max() for assigned in folds) + 1):
        scored = [np.sort(random.permutation(np.flatnonzero(f == fold))[:quota]) for f in folds]
        taken = [take(rows.x, index) for rows, index in zip(members.values(), scored, strict=True)]
        queries = engine.put(np.concatenate(taken))
        logs = np.full((queries.shape[0], count), np.nan)
        for (number, rows), assigned in zip(members.items(), folds, strict=True):
            if number in reasons:
                continue
            try:
                if assigned.min() == assigned.max():
                    raise NoEstimate("all its rows share one fold, so none can be held out")
                density = fit(rows.subset(np.flatnonzero(assigned != fold), engine))
                logs[:, number] = density.log_density(queries, engine, precision)
            except NoEstimate as error:
                reasons[number] = str(error)
        by_class = np.split(logs, np.cumsum([len(index) for index in scored])[:-1])
        for number, index, values in zip(members, scored, by_class, strict=True):
            parts[number].append((index, values))
    return parts


def _matrices(
    scores: dict[int, Scores], count: int, log_jacobian: float
) -> tuple[Array, Array, Array, Array]:
    cross, divergence = np.full((2, 2, count, count), np.nan)
    for own, scored in scores.items():
        if scored.units is not None:
            scored = replace(scored, units=np.unique(scored.units, return_inverse=True)[1])
        for other in scores:
            logs = scored.values[:, other]
            cross[:, own, other] = replace(scored, values=-logs - log_jacobian).mean()
            divergence[:, own, other] = replace(scored, values=scored.values[:, own] - logs).mean()
    return cross[0], cross[1], divergence[0], divergence[1]


def _mutual_information(scores: dict[int, Scores], sizes: Array) -> tuple[float, float]:
    """The mean of ln P(label | row) − ln P(label)."""
    if len(scores) < 2:
        return math.nan, math.nan
    priors = sizes / sizes.sum()
    gains, weights = [], []
    for place, scored in enumerate(scores.values()):
        posteriors = log_posteriors(scored.values[:, list(scores)], priors)
        gains.append(posteriors[:, place] - math.log(priors[place]))
        shares = np.ones(len(posteriors)) if scored.weights is None else scored.weights
        weights.append(priors[place] * shares / shares.sum())
    units: list[Any] = [scored.units for scored in scores.values()]
    return Scores(np.concatenate(gains), np.concatenate(weights), np.concatenate(units)).mean()
