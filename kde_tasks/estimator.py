"""What `KDE` and `KDEClassifier` share as scikit-learn estimators."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from kde_tasks.blocks import Array, Engine, Rows
from kde_tasks.errors import InputError
from kde_tasks.inputs import as_array, as_rows, check_precision, is_dask
from kde_tasks.methods import find_method
lazy from kde_tasks.dask_arrays import as_table, lazily

_IN_MEMORY = Engine()


class Estimator(BaseEstimator):
    """Takes the method's options as parameters beside its own, so that searches can tune them."""

    method: str
    precision: Any
    engine: Engine | None
    n_features_in_: int
    _options: dict[str, Any]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep) | self._options

    def set_params(self, **params: Any) -> Self:
        own = {name: params.pop(name) for name in self._get_param_names() if name in params}
        self._options = self._options | params
        return super().set_params(**own)

    @property
    def _engine(self) -> Engine:
        return self.engine or _IN_MEMORY

    @property
    def _names(self) -> Array | None:
        return getattr(self, "feature_names_in_", None)

    def _training_rows(self, X: Any) -> Rows:
        find_method(self.method).check_options(self._options)
        check_precision(self.precision)
        return as_rows(X, self._engine)

    def _remember_columns(self, X: Any, count: int) -> None:
        """Call it once the work is done, so that a failed fit changes nothing."""
        self._check_names(X, reset=True)
        self.n_features_in_ = count

    def _check_fitted(self) -> None:
        if not hasattr(self, "n_features_in_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")

    def _for_each_row(self, X: Any, function: Callable[[Rows, Engine], Array], like: Array) -> Any:
        """The function of the checked rows: an array now or, for Dask input, a lazy one."""
        check_precision(self.precision)
        self._check_names(X, reset=False)
        if is_dask(X):
            table = as_table(X)
            self._check_width(table.shape[1], X)
            return lazily(function, table, like)
        x = as_array(X, min_rows=0)
        self._check_width(x.shape[1], X)
        return function(self._engine.put(x), self._engine) if len(x) else like

    def _check_names(self, X: Any, reset: bool) -> None:
        # scikit-learn's checks would take longer than scoring a row.
        if self._names is None and not hasattr(X, "columns"):
            return
        named = getattr(X, "_meta", X)
        if np.ndim(named) == 2 or reset:
            validate_data(self, named, reset=reset, skip_check_array=True, ensure_2d=False)

    def _check_width(self, count: int, X: Any) -> None:
        if count != self.n_features_in_:
            hint = " Reshape your data to (1, -1) if it is one row." if np.ndim(X) == 1 else ""
            raise InputError(
                f"X has {count} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input.{hint}"
            )


def refuse_vector(X: Any) -> None:
    if getattr(X, "ndim", None) == 1:
        raise InputError("X is one-dimensional. Reshape your data to (-1, 1) if it is one column.")
