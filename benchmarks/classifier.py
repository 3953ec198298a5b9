"""Held-out accuracy and log-loss of `KDEClassifier`, beside three tuned classifiers."""

import time

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.harness import data_file, print_table
from kde_tasks import KDEClassifier

FILES = ["letter", "pendigits", "satellite", "vehicle"]
SVM_TUNING_ROWS = 3000
# A neighbours' vote gives many classes exactly 0, which would make its log-loss infinite.
SMOOTHING = 1e-3


def qda(x, y):
    grid = {"reg_param": [1e-4, 1e-3, 1e-2, 0.1, 0.3]}
    return GridSearchCV(QuadraticDiscriminantAnalysis(tol=0), grid, cv=3).fit(x, y)


def neighbours(x, y):
    search = KNeighborsClassifier(weights="distance", algorithm="brute")
    return GridSearchCV(search, {"n_neighbors": [1, 3, 5, 10, 20]}, cv=3).fit(x, y)


def svm(x, y):
    grid = {"C": [1, 10, 100], "gamma": np.array([0.3, 1, 3]) / x.shape[1]}
    search = GridSearchCV(SVC(), grid, cv=3, refit=False)
    best = search.fit(x[:SVM_TUNING_ROWS], y[:SVM_TUNING_ROWS]).best_params_
    return CalibratedClassifierCV(SVC(**best), method="isotonic", cv=3, ensemble=False).fit(x, y)


CLASSIFIERS = {
    "KDEClassifier": lambda x, y: KDEClassifier().fit(x, y),
    "QDA": qda,
    "Nearest neighbours": neighbours,
    "RBF SVM": svm,
}


def split(name):
    table = pd.read_csv(data_file(f"{name}.csv")).drop_duplicates()
    y = pd.factorize(table.pop("label"), sort=True)[0]
    x, new_x, y, new_y = train_test_split(
        table.to_numpy(float), y, test_size=0.3, random_state=0, stratify=y
    )
    scaler = StandardScaler().fit(x)
    return scaler.transform(x), y, scaler.transform(new_x), new_y


def measure(fit, x, y, new_x, new_y):
    start = time.perf_counter()
    shares = fit(x, y).predict_proba(new_x)
    seconds = time.perf_counter() - start
    smoothed = (1 - SMOOTHING) * shares + SMOOTHING / shares.shape[1]
    return 100 * np.mean(shares.argmax(axis=1) == new_y), log_loss(new_y, smoothed), seconds


def main():
    tasks = [split(name) for name in FILES]
    measure(CLASSIFIERS["KDEClassifier"], *tasks[-1])
    found = np.array([[measure(fit, *task) for fit in CLASSIFIERS.values()] for task in tasks])
    for place, title in enumerate(["Accuracy, %", "Log-loss", "Seconds to tune, fit and predict"]):
        figures = [*found[:, :, place], found[:, :, place].mean(axis=0)]
        rows = ([name, *row] for name, row in zip([*FILES, "Mean"], figures, strict=True))
        print_table([title, *CLASSIFIERS], rows)


if __name__ == "__main__":
    main()
