"""Every estimator, by name. Each is imported when it is first used."""

import inspect
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

lazy import pydantic

from kde_tasks.errors import InputError
lazy from kde_tasks.blocks import Engine
lazy from kde_tasks.blocks.executor import one_blas_thread
lazy from kde_tasks.methods.training import Training
lazy from kde_tasks.model import Density


@dataclass(frozen=True)
class Method:
    name: str
    function: str
    """`module:name` of `fit(training, engine, seed, *, options…)`."""
    version: int = 1
    """Part of a stored cell's key: raise it whenever the method's numbers change."""

    def fit(self, training: Training, engine: Engine, seed: int, **options: Any) -> Density:
        fit = pkgutil.resolve_name(self.function)
        # After any threaded call, BLAS's idle threads spin for a while on the kernels' cores.
        with one_blas_thread():
            return fit(training, engine, seed, **self.check_options(options))

    def check_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """The options in the types that the method declares, or an error that names the fault."""
        if not options:
            return {}
        signature = inspect.signature(pkgutil.resolve_name(self.function), eval_str=True)
        known = {
            name: parameter.annotation
            for name, parameter in signature.parameters.items()
            if parameter.kind is parameter.KEYWORD_ONLY
        }
        checked = {}
        for name, value in options.items():
            if name not in known:
                choices = f"its options are {', '.join(known)}" if known else "it takes none"
                raise InputError(f"{self.name} has no option {name!r}; {choices}")
            try:
                checked[name] = pydantic.TypeAdapter(known[name]).validate_python(value)
            except pydantic.ValidationError as error:
                reason = error.errors()[0]["msg"]
                raise InputError(f"{self.name}'s {name} can't be {value!r}: {reason}") from None
        return checked


DEFAULT_METHOD = "smooth-mll"

METHODS = {
    method.name: method
    for method in (
        Method("smooth-mll", "kde_tasks.smooth:fit"),
        Method("mll", "kde_tasks.methods.mll:fit"),
        Method("lcv", "kde_tasks.methods.cross_validated:fit_lcv"),
        Method("local", "kde_tasks.methods.cross_validated:fit_local"),
        Method("localp", "kde_tasks.methods.cross_validated:fit_localp"),
        Method("hall", "kde_tasks.methods.hall:fit"),
        Method("bayes", "kde_tasks.methods.covariance:fit_bayes"),
        Method("gaussian", "kde_tasks.methods.covariance:fit_gaussian"),
        Method("scott", "kde_tasks.methods.covariance:fit_scott"),
        Method("silverman", "kde_tasks.methods.covariance:fit_silverman"),
        Method("adaptive", "kde_tasks.methods.boosting:fit_adaptive"),
        Method("boost", "kde_tasks.methods.boosting:fit_boost"),
        Method("boost-mesh", "kde_tasks.methods.boosting:fit_boost_mesh"),
    )
}


def find_method(name: str) -> Method:
    if not isinstance(name, str) or name not in METHODS:
        raise InputError(f"unknown method {name!r}; choose from {', '.join(METHODS)}")
    return METHODS[name]
