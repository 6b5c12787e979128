"""The figures in the estimators guide. Run `python -m benchmarks.estimators [STUDY ...]`."""

import sys
import time
import warnings

import numpy as np
from sklearn.linear_model import LassoCV

import robustreg as rr
from robustreg.estimators import (
    GridEdgeWarning,
    RobustRegressor,
    StructuredQuantileRegressor,
    bootstrap,
)


def linear(n, m, rng, active=10):
    """Gaussian features, the first few with coefficient 1, and t noise with 3 degrees."""
    X, truth = rng.normal(size=(n, m)), 1.0 * (np.arange(m) < active)
    return X, X @ truth + rng.standard_t(3, n), truth


def defaults():
    for n, m, trials in [(200, 20, 10), (200, 500, 5), (500, 5000, 1), (5000, 50, 2)]:
        for model in (StructuredQuantileRegressor(), RobustRegressor(), LassoCV()):
            errors, start = [], time.process_time()
            for trial in range(trials):
                X, y, truth = linear(n, m, np.random.default_rng(trial))
                errors.append(np.linalg.norm(model.fit(X, y).coef_ - truth))
            seconds = (time.process_time() - start) / trials
            print(f"{n}×{m} {type(model).__name__}: error {np.mean(errors):.2f}, {seconds:.2f} s")


def intervals():
    def draw(n, m, rng):
        X = rng.uniform(-1, 1, (n, m))
        return X, X[:, 0] - 2 * X[:, 1] + (1.2 + X[:, 0]) * rng.normal(size=n)

    for n, m, alpha in [(2000, 10, 0), (200, 10, 0), (200, 10, "cv"), (200, 200, "cv")]:
        model, rates = StructuredQuantileRegressor([0.05, 0.95], alpha=alpha, noncrossing=True), []
        for trial in range(10):
            rng = np.random.default_rng(trial)
            model.fit(*draw(n, m, rng))
            X, y = draw(10_000, m, rng)
            low, high = model.predict_interval(X).T
            rates.append(np.mean((low <= y) & (y <= high)))
        print(f"{n}×{m}, alpha={alpha}: {np.mean(rates):.3f} of held-out rows covered")


def coefficients():
    models = {
        "least squares": RobustRegressor(scale=0),
        "median": StructuredQuantileRegressor(alpha=0),
        "median, alpha=0.05": StructuredQuantileRegressor(alpha=0.05),
    }
    for name, model in models.items():
        covered = []
        for trial in range(60):
            X, y, truth = linear(200, 5, np.random.default_rng(trial))
            low, high = bootstrap(
                model, X, y, n_resamples=99, confidence=0.9, seed=trial
            ).interval.T
            covered.append((low <= truth) & (truth <= high))
        print(f"{name}: {np.mean(covered):.3f} of the true coefficients covered")


def engel():
    data = rr.datasets.engel()
    print(bootstrap(StructuredQuantileRegressor(alpha=0), data.X, data.y, n_resamples=5000))


if __name__ == "__main__":
    warnings.simplefilter("ignore", GridEdgeWarning)
    studies = {study.__name__: study for study in (defaults, intervals, coefficients, engel)}
    for name in sys.argv[1:] or studies:
        studies[name]()
