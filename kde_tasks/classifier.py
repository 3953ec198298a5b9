"""A Bayes classifier with one density for each class."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from kde_tasks import inputs
from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.derived.kernels import model_of
from kde_tasks.errors import InputError, NoEstimate
from kde_tasks.estimator import Estimator, refuse_vector
from kde_tasks.fitting import fit_class
from kde_tasks.methods import DEFAULT_METHOD
from kde_tasks.model import Density, Precision
from kde_tasks.posterior import log_posteriors
from kde_tasks.prepare import Basis, column_basis, find_steps
from kde_tasks.prepare.units import hash_rows

LONE_TAIL = 3.0


class KDEClassifier(ClassifierMixin, Estimator):
    """Predicts the class whose density, times its prior, is highest.

    Columns are standardised over all classes, and constant or dependent ones are left out.

    Parameters
    ----------
    priors : None, "uniform", a dict by class, or a list in the order of the sorted classes
        By default, each class's share of the rows or of their weights.
    method, precision, random_state, engine, **options
        As for `KDE`.
    """

    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        *,
        priors: Any = None,
        precision: str = "single",
        random_state: Any = 0,
        engine: Engine | None = None,
        **options: Any,
    ) -> None:
        self.method = method
        self.priors = priors
        self.precision = precision
        self.random_state = random_state
        self.engine = engine
        self._options = options

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit NumPy, pandas or Dask rows. Rows of one group never validate each other in tuning."""
        refuse_vector(X)
        x, engine = self._training_rows(X), self._engine
        count, columns = x.shape
        if count == 1:
            raise InputError("X has only 1 sample")
        labels, numbers = inputs.as_labels(_checked_targets(y), count, "y")
        x, weights, numbers, groups = inputs.without_weightless(
            x,
            engine,
            inputs.as_weights(sample_weight, count),
            numbers,
            inputs.as_groups(groups, count),
        )
        priors = self._priors(labels, np.bincount(numbers, weights, len(labels)))
        steps = find_steps(x, engine)
        # Copies of a rounded row are distinct draws, and each gets its own noise.
        if groups is None and not steps.any():
            x, weights, numbers = _merge_repeats(x, weights, numbers, engine)
        basis = column_basis(x, engine, steps=steps)
        seed = inputs.as_seed(self.random_state)
        densities = []
        for label, rows in zip(labels, inputs.rows_by_class(numbers, len(labels)), strict=True):
            try:
                densities.append(self._fit_class(x, basis, seed, weights, groups, rows))
            except NoEstimate as error:
                raise NoEstimate(f"class {label}: {error}") from None
        self._remember_columns(X, columns)
        self.classes_, self.class_prior_ = labels, priors
        self._densities = _Densities(basis, densities)
        return self

    def predict_log_proba(self, X: Any) -> Any:
        """ln P(class | row), in the order of `classes_`. Like the others, lazy for Dask input."""
        self._check_fitted()
        score = partial(self._densities.log_posteriors, self.class_prior_, self.precision)
        return self._for_each_row(X, score, np.empty((0, len(self.classes_))))

    def predict_proba(self, X: Any) -> Any:
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Any:
        best = self.predict_log_proba(X).argmax(axis=1)
        if inputs.is_dask(best):
            return best.map_blocks(self.classes_.take, meta=self.classes_[:0])
        return self.classes_[best]

    def _priors(self, labels: Array, sizes: Array) -> Array:
        priors = sizes if self.priors is None else self.priors
        if isinstance(priors, Mapping) and set(priors) == set(labels):
            priors = [priors[label] for label in labels]
        elif isinstance(priors, str) and priors == "uniform":
            priors = 1
        elif isinstance(priors, str | Mapping):
            raise InputError('priors must be "uniform", or give one number for each class')
        shares = inputs.as_weights(priors, len(sizes), "priors")
        assert shares is not None
        return shares / shares.sum()

    def _fit_class(
        self, x: Rows, basis: Basis, seed: int, weights: Any, groups: Any, rows: Array
    ) -> Density | None:
        if not len(rows):
            return None
        own = self._engine.select(x, rows)
        if not np.ptp(hash_rows(own, self._engine)):
            # One point has no spread of its own, so it borrows the width of Scott's rule.
            width = np.full(1, x.shape[0] ** (-1 / (basis.dims + 4)))
            return model_of(basis.apply(own[:1]), width, np.ones(1), LONE_TAIL, Engine())
        return fit_class(
            own,
            basis,
            self.method,
            options=self._options,
            seed=seed,
            engine=self._engine,
            weights=None if weights is None else weights[rows],
            groups=None if groups is None else groups[rows],
        ).density


@dataclass(frozen=True)
class _Densities:
    basis: Basis
    of_classes: list[Density | None]
    """None for a class whose rows all have weight 0."""

    def log_posteriors(self, priors: Array, precision: Precision, x: Rows, engine: Engine) -> Array:
        coordinates = self.basis.apply_rows(x, engine)
        logs = np.full((x.shape[0], len(priors)), -np.inf)
        for number, density in enumerate(self.of_classes):
            if density is not None:
                logs[:, number] = density.log_density(coordinates, engine, precision)
        return log_posteriors(logs, priors)


def _checked_targets(y: Any) -> Array:
    if y is None:
        raise InputError("KDEClassifier requires y to be passed, but the target y is None")
    y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
    check_classification_targets(y)
    return y


def _merge_repeats(
    x: Rows, weights: Array | None, numbers: Array, engine: Engine
) -> tuple[Rows, Array, Array]:
    """Each class's distinct rows in a fixed order, so that repeating a row is weighting it."""
    keys = hash_rows(x, engine) + numbers.astype(np.uint64)
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return engine.select(x, first), np.bincount(which, weights).astype(float), numbers[first]
