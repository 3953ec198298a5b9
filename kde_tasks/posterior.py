"""Bayes' rule, in log space."""

import numpy as np

from kde_tasks.blocks import Array


def log_posteriors(log_densities: Array, priors: Array) -> Array:
    """ln P(class | row), from each class's (n, k) log-densities."""
    with np.errstate(divide="ignore"):
        log_priors = np.log(priors)
    joint = log_densities + log_priors
    # A row that no class can explain says nothing about its class.
    joint[np.isneginf(joint.max(axis=1))] = log_priors
    joint -= joint.max(axis=1, keepdims=True)
    return joint - np.log(np.exp(joint).sum(axis=1, keepdims=True))
