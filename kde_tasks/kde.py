"""The density estimator, as scikit-learn users expect it."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin

from kde_tasks import inputs
from kde_tasks.blocks import Array, Engine
from kde_tasks.derived import operations
from kde_tasks.derived.bounds import Bounds
from kde_tasks.derived.kernels import KernelTable, model_of
from kde_tasks.derived.operations import AnyDensity, Grid
from kde_tasks.errors import InputError
from kde_tasks.estimator import Estimator, refuse_vector
from kde_tasks.methods import DEFAULT_METHOD
from kde_tasks.model import Model
from kde_tasks.recipe import Recipe

THRESHOLD_DRAWS = 20_000


class KDE(DensityMixin, Estimator):
    """A kernel density estimate with a bandwidth of its own for every sample.

    Parameters
    ----------
    method : str
        How bandwidths are chosen. The default tunes itself.
    bounds : (low, high), or a list or a dict of such pairs by column
        Limits of the values; None leaves a side open.
    precision : "single" or "double"
        Log-densities are within 1e-4 + 1e-5·|value|, or 1e-10 + 1e-12·|value|, of an exact sum.
    random_state : int, generator or None
        Seeds the folds of tuning and the noise of rounded columns.
    engine : kde_tasks.blocks.Engine
        Where blocks run and rest. By default, this process's threads and memory.
    **options
        The method's own, such as `shape="full"` for `mll`.
    """

    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        *,
        bounds: Any = None,
        precision: str = "single",
        random_state: Any = 0,
        engine: Engine | None = None,
        **options: Any,
    ) -> None:
        self.method = method
        self.bounds = bounds
        self.precision = precision
        self.random_state = random_state
        self.engine = engine
        self._options = options

    @classmethod
    def from_kernels(
        cls,
        centres: Any,
        bandwidths: Any,
        weights: Any = None,
        tail: Any = math.inf,
        **params: Any,
    ) -> Self:
        """The density of given kernels.

        `bandwidths` is one width, (n,) or (n, d) widths, or (n, d, d) lower-triangular factors.
        `tail` is the Student-t degrees of freedom, of all kernels or of each; infinite is Gaussian.
        """
        kde, x = cls(**params), inputs.as_array(centres)
        weights = inputs.as_weights(1 if weights is None else weights, len(x), "weights")
        assert weights is not None
        model = model_of(x, bandwidths, weights, tail, Engine())
        kde._hold(operations.within(model, kde._bounds(centres, x.shape[1])), None)
        kde._remember_columns(centres, x.shape[1])
        return kde

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit NumPy, pandas or Dask rows. Rows of one group never validate each other in tuning."""
        if y is not None:
            refuse_vector(X)
        x = self._training_rows(X)
        count, columns = x.shape
        if count == 1:
            raise InputError("X has only 1 sample, and a bandwidth needs 2")
        recipe = Recipe(
            # The recipe outlives this call, and the caller may reuse their array.
            x.copy() if isinstance(x, np.ndarray) and not inputs.is_dask(X) else x,
            inputs.as_weights(sample_weight, count),
            inputs.as_groups(groups, count),
            self._bounds(X, columns),
            self.method,
            self._options,
            inputs.as_seed(self.random_state),
        )
        density = recipe.fit(self._engine)
        self._remember_columns(X, columns)
        self._hold(density, recipe)
        return self

    def score_samples(self, X: Any) -> Any:
        """The log-density of each row. For Dask input it is a lazy Dask array."""
        score = partial(self._density.log_density, precision=self.precision)
        return self._for_each_row(X, score, np.empty(0))

    def score(self, X: Any, y: Any = None) -> float:
        """The sum of the rows' log-densities."""
        return float(self.score_samples(X).sum())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Array:
        """(n_samples, d) draws from the density."""
        if n_samples < 0 or n_samples % 1:
            raise InputError("n_samples must be a whole number, and not negative")
        return self._density.sample(int(n_samples), inputs.as_generator(random_state))

    def marginal(self, columns: Any) -> Self:
        """The density of one column or several, by name or position, in the order given."""
        kept = self._columns(columns)
        return self._of_columns(operations.marginal(self._density, kept), kept)

    def conditional(self, given: Mapping[Any, float]) -> Self:
        """The density of the other columns, given `{column: value}`. Sample it like any other."""
        given = dict(given)
        columns = self._columns(given)
        others = np.delete(np.arange(self.n_features_in_), columns)
        if not len(others):
            raise InputError("every column is given, so none is left to have a density")
        values = np.array(list(given.values()), np.float64)
        if values.shape != columns.shape or not np.isfinite(values).all():
            raise InputError("give one finite number for each column")
        # Putting the given columns first is most of the work, and a loop over values repeats it.
        order, given_first = self._cache.get("given first", (None, None))
        if order != [*columns, *others]:
            order = [*columns, *others]
            given_first = operations.marginal(self._density, np.array(order))
            self._cache["given first"] = order, given_first
        return self._of_columns(operations.conditional(given_first, values), others)

    def grid(self, points: Any = 128, limits: Any = None) -> Grid:
        """`(axes, density)` on an even grid over one or two columns.

        `points` is for each axis, and `limits` is written like `bounds`; by default they take in
        nearly all the mass.
        """
        dims = self._density.dims
        if dims > 2:
            raise InputError(
                f"this density has {dims} columns; take a marginal of one or two first"
            )
        if limits is not None:
            limits = inputs.as_intervals(limits, self._names, dims, "limits")
            if not np.isfinite(limits).all():
                raise InputError("limits must give both ends for every column")
        return operations.grid(self._density, np.broadcast_to(points, dims), limits, self.precision)

    def cdf(self, x: Any) -> Any:
        """P(X ≤ x) for a density of one column, in the shape of `x`."""
        return operations.cdf(self._density, np.asarray(x, np.float64))[()]

    def quantile(self, probability: Any) -> Any:
        """The inverse of `cdf`."""
        return operations.quantile(self._density, np.asarray(probability, np.float64))[()]

    def held_out_scores(self) -> Array:
        """Each training row's log-density under a fit that saw neither it nor its group.

        The first call costs five more fits.
        """
        self._check_fitted()
        if self._recipe is None:
            raise InputError("this density was not fitted to rows, so none can be held out")
        if "held out" not in self._cache:
            self._cache["held out"] = self._recipe.held_out_scores(self._engine, self.precision)
        return self._cache["held out"].copy()

    def threshold(self, mass: Any = 0.95) -> Any:
        """The log-density that a share `mass` of new rows reach. Rows below it are outliers.

        It comes from `held_out_scores`. A density with no training rows of its own, such as a
        marginal, scores its own draws.
        """
        density, mass = self._density, np.asarray(mass, np.float64)
        if not ((mass > 0) & (mass < 1)).all():
            raise InputError("mass must lie strictly between 0 and 1")
        if self._recipe is not None:
            scores, weights = self.held_out_scores(), self._recipe.weights
        else:
            if "drawn" not in self._cache:
                draws = density.sample(THRESHOLD_DRAWS, np.random.default_rng(0))
                self._cache["drawn"] = density.log_density(draws, Engine(), self.precision)
            scores, weights = self._cache["drawn"], None
        return np.quantile(scores, 1 - mass, weights=weights, method="inverted_cdf")

    @property
    def bandwidths_(self) -> Array:
        """Each kernel's H in the units of X: (n, d) widths, or (n, d, d) lower factors."""
        return self._from_table("bandwidths")

    @property
    def centres_(self) -> Array:
        return self._from_table("centres")

    @property
    def weights_(self) -> Array:
        return self._from_table("weights")

    @property
    def tails_(self) -> Array:
        """Each kernel's degrees of freedom; infinite for a Gaussian."""
        return self._from_table("tails")

    @property
    def sources_(self) -> Array:
        """The row of X behind each kernel, or −1 where there is no single one."""
        sources = self._from_table("sources")
        used = None if self._recipe is None else inputs.weighted_rows(self._recipe.weights)
        return sources if used is None else np.append(used, -1)[sources]

    @property
    def tuned_(self) -> dict[str, Any]:
        """What the method chose."""
        return operations.unfolded(self._density).tuned

    @property
    def diagnostics_(self) -> dict[str, Array]:
        """The method's findings for each row of positive weight, such as `converged`."""
        return self._model.per_row

    @property
    def _density(self) -> Any:
        self._check_fitted()
        return self.density_

    @property
    def _model(self) -> Model:
        """A boosted density's factors differ only in their weights, so the first stands for all."""
        density = operations.unfolded(self._density)
        return density if isinstance(density, Model) else density.factors[0]

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {"_cache": {}} if "_cache" in state else state

    def _hold(self, density: AnyDensity, recipe: Recipe | None) -> None:
        self.density_, self._recipe = density, recipe
        self._cache: dict[str, Any] = {}

    def _from_table(self, name: str) -> Array:
        model = self._model
        if name not in self._cache:
            self._cache[name] = getattr(KernelTable(model), name)
        return self._cache[name]

    def _bounds(self, X: Any, count: int) -> Bounds | None:
        if self.bounds is None:
            return None
        return Bounds(*inputs.as_intervals(self.bounds, inputs.column_names(X), count, "bounds").T)

    def _columns(self, columns: Any) -> Array:
        return inputs.column_numbers(columns, self._names, self._density.dims)

    def _of_columns(self, density: AnyDensity, columns: Array) -> Self:
        kde = type(self)(**self.get_params()).set_params(bounds=None)
        kde._hold(density, None)
        kde.n_features_in_ = len(columns)
        if self._names is not None:
            kde.feature_names_in_ = self._names[columns]
        return kde
