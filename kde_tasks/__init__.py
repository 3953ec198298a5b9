"""Kernel density estimation with a bandwidth of its own for every sample."""

lazy from kde_tasks.classifier import KDEClassifier
lazy from kde_tasks.errors import InputError, NoEstimate
lazy from kde_tasks.information import compare, entropy, kl_divergence, mutual_information
lazy from kde_tasks.kde import KDE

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
