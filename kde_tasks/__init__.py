"""Kernel density estimation with a bandwidth of its own for every sample."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kde_tasks.classifier import KDEClassifier
    from kde_tasks.errors import InputError, NoEstimate
    from kde_tasks.information import compare, entropy, kl_divergence, mutual_information
    from kde_tasks.kde import KDE

__all__ = [
    "KDE",
    "InputError",
    "KDEClassifier",
    "NoEstimate",
    "compare",
    "entropy",
    "kl_divergence",
    "mutual_information",
]

_MODULES = {
    "KDE": "kde",
    "KDEClassifier": "classifier",
    "InputError": "errors",
    "NoEstimate": "errors",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without NumPy or scikit-learn."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'information')}"), name)


def __dir__() -> list[str]:
    return __all__
