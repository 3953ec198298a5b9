"""A stored model, which scores and draws rows of the columns that it was fitted to."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from kde_tasks.blocks import Array, Engine
from kde_tasks.blocks.executor import one_blas_thread
from kde_tasks.errors import InputError
from kde_tasks.model import Density, KernelSet, Precision
from kde_tasks.posterior import log_posteriors
from kde_tasks.prepare import Basis
from storage.arrays import read_attributes
from storage.location import Location
from storage.models.densities import bytes_of, factors_of, in_memory, open_density, resident_bytes
from storage.tables.names import find_columns, listed
lazy from kde_tasks.inputs import as_array, as_generator, check_precision

_REMOTE_THREADS = 16


@dataclass(frozen=True)
class ModelClass:
    label: str
    group: str
    """The Zarr group of its density."""
    basis: Basis
    rows: int
    """In the data. Its prior is in proportion."""
    samples: int
    """Of those, the ones that were fitted."""


@dataclass(frozen=True)
class StoredModel:
    """A density for each class. Together, weighted by their priors, they are one density.

    Rows are given as a data frame, whose columns are matched by name, or as an array of `columns`.
    """

    name: str
    location: Location
    columns: tuple[str, ...]
    label_columns: tuple[str, ...]
    """Empty if the data had no classes."""
    members: tuple[ModelClass, ...] = field(repr=False)
    unfitted: dict[str, str] = field(repr=False)
    """The classes that have no density, with the reason."""
    settings: dict[str, Any] = field(repr=False)

    @classmethod
    def at(cls, location: Location, name: str = "") -> StoredModel:
        with _present(name):
            found = read_attributes(location)
        bases = [Basis.from_json(basis) for basis in found["bases"]]
        members = tuple(ModelClass(**it | {"basis": bases[it["basis"]]}) for it in found["classes"])
        columns, labels = tuple(found["columns"]), tuple(found["label_columns"])
        return cls(name, location, columns, labels, members, found["unfitted"], found["settings"])

    @property
    def classes(self) -> list[str]:
        return [member.label for member in self.members]

    @property
    def priors(self) -> Array:
        rows = np.array([member.rows for member in self.members])
        return rows / rows.sum()

    @property
    def tuned(self) -> dict[str, dict[str, Any]]:
        """What the method chose for each class."""
        return {label: it.tuned for label, it in zip(self.classes, self.stored, strict=True)}

    @property
    def is_comparable(self) -> bool:
        """Whether all classes' densities are of one variable, which a basis each can prevent."""
        bases = (member.basis for member in self.members)
        return len({(basis.space, basis.kept.tobytes()) for basis in bases}) == 1

    @cached_property
    def stored(self) -> list[Density]:
        """Each class's density in its basis, with the kernels left in the store."""
        return self._each(open_density, [self.location / it.group for it in self.members])

    @property
    def kernel_sets(self) -> list[KernelSet]:
        factors = (factor for density in self.stored for factor in factors_of(density))
        return [kernels for factor in factors for kernels in factor.sets]

    def only(self, labels: str | Sequence[str]) -> StoredModel:
        """The model of one class, or of some."""
        members = {member.label: member for member in self.members}
        labels = [labels] if isinstance(labels, str) else list(dict.fromkeys(labels))
        for label in labels:
            if label not in members:
                raise InputError(
                    f"The model {self.name!r} has no class {label!r}, only {listed(members, 30)}."
                )
        return replace(self, members=tuple(members[label] for label in labels), unfitted={})

    def score_samples(self, X: Any, precision: Precision = "single") -> Array:
        """The log-density of each row."""
        return self.combined(self.score_classes(X, precision))[0]

    def predict_proba(self, X: Any) -> Array:
        """P(class | row), in the order of `classes`."""
        return self.combined(self.score_classes(X))[1]

    def predict(self, X: Any) -> Array:
        return np.array(self.classes, object)[self.predict_proba(X).argmax(axis=1)]

    def score_classes(self, X: Any, precision: Precision = "single") -> Array:
        """(rows, classes): each row's log-density under each class."""
        check_precision(precision)
        if hasattr(X, "columns"):
            given = {str(name): name for name in X.columns}
            X = X[[given[name] for name in find_columns(self.columns, list(given), "X")]]
        x = as_array(X, min_rows=0)
        if x.shape[1] != len(self.columns):
            raise InputError(f"X has {x.shape[1]} columns, and the model has {len(self.columns)}.")
        return self.log_densities(x, Engine(), precision)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Array:
        """(n_samples, columns) draws, in the data's own units."""
        return self.draw(n_samples, as_generator(random_state))[0]

    def log_densities(self, x: Array, engine: Engine, precision: Precision = "single") -> Array:
        """`score_classes` of rows that are known to be finite."""
        logs = np.empty((len(x), len(self.members)))
        basis, coordinates = None, x
        with _present(self.name), one_blas_thread():
            for place, (member, density) in enumerate(zip(self.members, self._held, strict=True)):
                if member.basis is not basis:
                    basis, coordinates = member.basis, member.basis.apply(x)
                logs[:, place] = density.log_density(coordinates, engine, precision)
                logs[:, place] += member.basis.log_jacobian
        return logs

    def combined(self, logs: Array) -> tuple[Array, Array]:
        """From each class's log-densities: those of the whole model, and the posteriors."""
        if not self.is_comparable:
            raise InputError(
                f"The classes of {self.name!r} have different bases, so their densities don't "
                "compare; use score_classes, or fit with --basis shared."
            )
        posteriors = log_posteriors(logs, self.priors)
        rows, best = np.arange(len(logs)), posteriors.argmax(axis=1)
        total = logs[rows, best] + np.log(self.priors)[best] - posteriors[rows, best]
        return total, np.exp(posteriors)

    def draw(self, count: int, random: np.random.Generator) -> tuple[Array, Array]:
        """Rows, and the place in `classes` of the class that each came from."""
        places = random.choice(len(self.members), count, p=self.priors)
        x = np.empty((count, len(self.columns)))
        order, sizes = np.argsort(places, kind="stable"), np.bincount(places)
        with _present(self.name), one_blas_thread():
            for member, density, rows in zip(
                self.members, self._held, np.split(order, np.cumsum(sizes)), strict=False
            ):
                if len(rows):
                    x[rows] = member.basis.invert(density.sample(len(rows), random))
        return x, places

    @cached_property
    def _held(self) -> list[Density]:
        if sum(map(bytes_of, self.kernel_sets)) > resident_bytes():
            return self.stored
        return self._each(in_memory, self.stored)

    def _each(self, read: Any, items: Sequence[Any]) -> list[Density]:
        with _present(self.name):
            if self.location.is_local:
                return list(map(read, items))
            with ThreadPoolExecutor(_REMOTE_THREADS) as pool:
                return list(pool.map(read, items))


@contextmanager
def _present(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise OSError(f"The model {name!r} was replaced or deleted, or has lost a file.") from None
