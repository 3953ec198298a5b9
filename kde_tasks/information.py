"""Entropy, divergences and mutual information of arrays, in nats."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from kde_tasks import inputs
from kde_tasks.blocks import Engine, Rows
from kde_tasks.comparing import Comparison, compare_classes
from kde_tasks.cross_fitting import Estimate, class_entropy
from kde_tasks.errors import InputError, NoEstimate
from kde_tasks.methods import DEFAULT_METHOD, find_method
from kde_tasks.prepare import Basis, column_basis, find_steps


def entropy(
    X: Any,
    method: str = DEFAULT_METHOD,
    protocol: str = "held-out",
    groups: Any = None,
    *,
    sample_weight: Any = None,
    precision: Any = "single",
    random_state: Any = 0,
    engine: Engine | None = None,
    **options: Any,
) -> Estimate:
    """The differential entropy of NumPy, pandas or Dask rows, with `.value` and `.stderr`.

    `held-out` scores each row under a fit that saw neither it nor its group, and so estimates an
    upper bound. `loo` is the paper's protocol, which flatters adaptive methods. Constant and
    linearly dependent columns are left out, with a warning. `options` are the method's own.
    """
    engine = engine or Engine()
    _check_settings(method, options, precision)
    x = inputs.as_rows(X, engine)
    weights = inputs.as_weights(sample_weight, x.shape[0])
    x, weights, groups = inputs.without_weightless(
        x, engine, weights, inputs.as_groups(groups, x.shape[0])
    )
    return class_entropy(
        x,
        _usable_columns(x, inputs.column_names(X), engine),
        method,
        options=options,
        protocol=protocol,
        seed=inputs.as_seed(random_state),
        engine=engine,
        weights=weights,
        groups=groups,
        precision=precision,
    )


def compare(
    X: Any,
    y: Any,
    method: str = DEFAULT_METHOD,
    groups: Any = None,
    *,
    sample_weight: Any = None,
    precision: Any = "single",
    random_state: Any = 0,
    engine: Engine | None = None,
    **options: Any,
) -> Comparison:
    """Held-out cross-entropies and KL divergences between classes, and what X tells of `y`."""
    engine = engine or Engine()
    _check_settings(method, options, precision)
    x = inputs.as_rows(X, engine)
    count = x.shape[0]
    labels, numbers = inputs.as_labels(y, count, "y")
    x, weights, numbers, groups = inputs.without_weightless(
        x, engine, inputs.as_weights(sample_weight, count), numbers, inputs.as_groups(groups, count)
    )
    members = inputs.rows_by_class(numbers, len(labels))
    comparison = compare_classes(
        [engine.select(x, rows) if len(rows) else x[:0] for rows in members],
        _usable_columns(x, inputs.column_names(X), engine),
        method,
        options=options,
        seed=inputs.as_seed(random_state),
        engine=engine,
        weights=None if weights is None else [weights[rows] for rows in members],
        groups=None if groups is None else [groups[rows] for rows in members],
        precision=precision,
    )
    return replace(comparison, classes=labels)


def mutual_information(X: Any, y: Any, method: str = DEFAULT_METHOD, **settings: Any) -> Estimate:
    """What the rows tell of their labels: a lower bound. The settings are those of `compare`."""
    found = _complete(compare(X, y, method, **settings))
    if len(found.classes) < 2:
        raise NoEstimate("y has only one class")
    return Estimate(
        found.mutual_information, found.mutual_information_stderr, int(found.samples.sum())
    )


def kl_divergence(P: Any, Q: Any, method: str = DEFAULT_METHOD, **settings: Any) -> Estimate:
    """KL(P ‖ Q) of two samples. The settings are those of `compare`, for P's rows and then Q's."""
    p, q = inputs.as_rows(P, Engine())[:], inputs.as_rows(Q, Engine())[:]
    names = inputs.column_names(P), inputs.column_names(Q)
    if p.shape[1] != q.shape[1] or (None not in names and names[0] != names[1]):
        raise InputError("P and Q must have the same columns, in the same order")
    labels = np.repeat(["P", "Q"], [len(p), len(q)])
    found = _complete(compare(np.concatenate([p, q]), labels, method, **settings))
    return Estimate(float(found.divergence[0, 1]), float(found.divergence_stderr[0, 1]), len(p))


def _check_settings(method: str, options: dict[str, Any], precision: Any) -> None:
    find_method(method).check_options(options)
    inputs.check_precision(precision)


def _usable_columns(x: Rows, names: list[str] | None, engine: Engine) -> Basis:
    """Unscaled, since the papers' methods act on the coordinates that they are given."""
    steps = find_steps(x, engine)
    basis = column_basis(x, engine, names=names, steps=steps)
    for kind, left_out in (("constant", basis.constant), ("linearly dependent", basis.dependent)):
        if left_out:
            warnings.warn(f"Left out {kind} columns: {', '.join(left_out)}", stacklevel=3)
    return replace(basis, transform=None)


def _complete(comparison: Comparison) -> Comparison:
    for number, reason in comparison.reasons.items():
        raise NoEstimate(f"class {comparison.classes[number]}: {reason}")
    return comparison
