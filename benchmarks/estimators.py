"""The errors of the default estimators, for their guide: python -m benchmarks.estimators."""

import warnings

import numpy as np
from sklearn.linear_model import LassoCV

from robustreg.estimators import (
    GridEdgeWarning,
    RobustRegressor,
    StructuredQuantileRegressor,
)


def linear(n, m, rng, active=10):
    """Gaussian features, the first few with coefficient 1, and t noise with 3 degrees."""
    X, truth = rng.normal(size=(n, m)), 1.0 * (np.arange(m) < active)
    return X, X @ truth + rng.standard_t(3, n), truth


def main():
    for n, m, trials in [(200, 20, 10), (200, 500, 5), (500, 5000, 1), (5000, 50, 2)]:
        for model in (StructuredQuantileRegressor(), RobustRegressor(), LassoCV()):
            errors = []
            for trial in range(trials):
                X, y, truth = linear(n, m, np.random.default_rng(trial))
                errors.append(np.linalg.norm(model.fit(X, y).coef_ - truth))
            print(f"{n}×{m} {type(model).__name__}: error {np.mean(errors):.2f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", GridEdgeWarning)
    main()
