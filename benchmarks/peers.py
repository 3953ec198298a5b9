"""The estimators that `smooth-mll` is measured against. Each fit returns a log-density function."""

import copy
import itertools
import warnings

import numpy as np
from scipy.spatial import KDTree
from scipy.special import digamma, gammaln
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GroupKFold, KFold

COMPONENTS = (1, 2, 3, 5, 8, 12, 20)


def gaussian_mixture(x, groups=None, components=COMPONENTS):
    def fit(rows, count, ridge):
        return GaussianMixture(count, reg_covar=ridge, random_state=0).fit(rows).score_samples

    return _cross_validated(fit, itertools.product(components, (1e-4, 1e-3, 1e-2, 0.1)), x, groups)


def student_mixture(x, groups=None, components=COMPONENTS):
    from studenttmixture import EMStudentMixture

    def fit(rows, count, ridge, tail):
        mixture = EMStudentMixture(count, tol=1e-3, reg_covar=ridge, max_iter=100, df=tail)
        mixture.fit(rows)
        return mixture.score_samples

    settings = itertools.product(components, (1e-3, 1e-2, 0.1), (4.0, 12.0))
    return _cross_validated(fit, settings, x, groups)


def _cross_validated(fit, settings, x, groups):
    splitter = KFold(3, shuffle=True, random_state=0) if groups is None else GroupKFold(3)
    folds = list(splitter.split(x, groups=groups))

    def score(setting):
        try:
            total = sum(fit(x[train], *setting)(x[test]).sum() for train, test in folds)
        except (ValueError, np.linalg.LinAlgError):  # Too many components for these rows.
            return -np.inf
        return np.nan_to_num(total, nan=-np.inf)

    with warnings.catch_warnings(action="ignore"):
        for setting in sorted(settings, key=score, reverse=True):
            try:
                return fit(x, *setting)
            except (ValueError, np.linalg.LinAlgError):
                continue
    raise RuntimeError("No mixture could be fitted.")


def flows(x):
    """Zuko's MAF and NSF, each stopped early on a fifth of the rows."""
    import zuko

    return [_flow(kind, x) for kind in (zuko.flows.MAF, zuko.flows.NSF)]


def _flow(kind, x, patience=20):
    import torch

    torch.manual_seed(0)
    mean, spread = x.mean(axis=0), x.std(axis=0)

    def tensor(rows):
        return torch.as_tensor((rows - mean) / spread, dtype=torch.float32)

    check, train = tensor(x[: len(x) // 5]), tensor(x[len(x) // 5 :])
    flow = kind(x.shape[1], transforms=3, hidden_features=(64, 64))
    optimiser = torch.optim.Adam(flow.parameters(), lr=2e-3)
    best, best_state, waited = -np.inf, None, 0
    while waited < patience:
        for batch in torch.randperm(len(train)).split(128):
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
