"""The estimators that `smooth-mll` is measured against. Each fit returns a log-density function."""

import copy
import itertools
import warnings
from functools import partial

import numpy as np
from scipy.spatial import KDTree
from scipy.special import digamma, gammaln
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GroupKFold, KFold

COMPONENTS = (1, 2, 3, 5, 8, 12, 20)


def gaussian_fits(components=COMPONENTS, ridges=(1e-4, 1e-3, 1e-2, 0.1), tol=1e-3):
    """A fitting function for each setting."""

    def fit(count, ridge, rows):
        mixture = GaussianMixture(count, reg_covar=ridge, tol=tol, random_state=0)
        return mixture.fit(rows).score_samples

    return [partial(fit, *setting) for setting in itertools.product(components, ridges)]


def student_fits(components=COMPONENTS, ridges=(1e-3, 1e-2, 0.1), tol=1e-3, tails=(4.0, 12.0)):
    from studenttmixture import EMStudentMixture

    def fit(count, ridge, tail, rows):
        mixture = EMStudentMixture(count, reg_covar=ridge, df=tail, tol=tol)
        mixture.fit(rows)
        return mixture.score_samples

    return [partial(fit, *setting) for setting in itertools.product(components, ridges, tails)]


def cross_validated(fits, x, groups=None):
    splitter = KFold(3, shuffle=True, random_state=0) if groups is None else GroupKFold(3)
    folds = list(splitter.split(x, groups=groups))
    best = max(fits, key=lambda fit: sum(_score(fit, x[train], x[test]) for train, test in folds))
    with warnings.catch_warnings(action="ignore"):
        return best(x)


def best_on_test(fits, train, test):
    """The score of the setting that suits the test rows, which no cross-validation could beat."""
    return max(_score(fit, train, test) for fit in fits)


def _score(fit, train, test):
    try:
        with warnings.catch_warnings(action="ignore"):
            return np.nan_to_num(fit(train)(test).mean(), nan=-np.inf)
    except ValueError, np.linalg.LinAlgError:  # Too many components for these rows.
        return -np.inf


def flows(x):
    """Zuko's MAF and NSF, each stopped early on a fifth of the rows."""
    import zuko

    return [_flow(kind, x) for kind in (zuko.flows.MAF, zuko.flows.NSF)]


def _flow(kind, x, patience=10):
    import torch

    torch.manual_seed(0)
    mean, spread = x.mean(axis=0), x.std(axis=0)

    def tensor(rows):
        return torch.as_tensor((rows - mean) / spread, dtype=torch.float32)

    check, train = tensor(x[: len(x) // 5]), tensor(x[len(x) // 5 :])
    flow = kind(x.shape[1], transforms=3, hidden_features=(64, 64))
    optimiser = torch.optim.Adam(flow.parameters(), lr=5e-3)
    best, best_state, waited = -np.inf, None, 0
    while waited < patience:
        for batch in torch.randperm(len(train)).split(256):
            optimiser.zero_grad()
            (-flow().log_prob(train[batch]).mean()).backward()
            optimiser.step()
        with torch.no_grad():
            score = flow().log_prob(check).mean().item()
        waited += 1
        if score > best:
            best, best_state, waited = score, copy.deepcopy(flow.state_dict()), 0
    flow.load_state_dict(best_state)
    return lambda rows: flow().log_prob(tensor(rows)).detach().numpy() - np.log(spread).sum()


def neighbour_entropy(x, k=3):
    """Kozachenko and Leonenko's estimate, on whitened rows."""
    count, dims = x.shape
    lower = np.linalg.cholesky(np.atleast_2d(np.cov(x.T)))
    white = np.linalg.solve(lower, x.T).T
    radii = KDTree(white).query(white, k + 1)[0][:, k]
    ball = dims / 2 * np.log(np.pi) - gammaln(dims / 2 + 1)
    whitened = digamma(count) - digamma(k) + ball + dims * np.log(radii).mean()
    return float(whitened + np.log(np.diag(lower)).sum())
