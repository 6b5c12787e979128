"""The three comparisons. Each yields a setting's name, and each method's error on each split."""

from itertools import permutations

import numpy as np

import robustreg as rr
from benchmarks.evidence import data, methods
from robustreg.estimators import RobustRegressor

TRAINING_ROWS = {"corn": 45, "tablet": 200}

SPECTRAL_PAIRS, TABLE_PAIRS = 15, 20

COPIES = 10
"""How many times each test row of a table is disturbed."""


def rmse(errors):
    return float(np.sqrt(np.mean(errors**2)))


def instruments(seeds):
    """Train on one spectrometer and test on another."""
    entrants = {"RidgeCV": methods.ridge, "PLS": methods.pls, **methods.INFORMED}
    entrants["robustreg"] = methods.robustreg
    for name, available in data.INSTRUMENTS.items():
        for source, target in permutations(available, 2):
            (A, y), (B, _) = data.spectra(name, source), data.spectra(name, target)
            errors, n = {key: [] for key in entrants}, TRAINING_ROWS[name]
            for seed in seeds:
                order = np.random.default_rng(seed).permutation(len(y))
                train, both, test = np.split(order, [n, n + SPECTRAL_PAIRS])
                for key, method in entrants.items():
                    predict = method(A[train], y[train], A[both], B[both])
                    errors[key].append(rmse(predict(B[test]) - y[test]))
            yield f"{name} {source} to {target}", errors


def noise(rng, X):
    """Half of the columns get Gaussian noise of up to their own spread."""
    sizes = X.std(axis=0) * rng.uniform(size=X.shape[1]) * (rng.permutation(X.shape[1]) % 2)
    return lambda rows: rows + sizes * rng.normal(size=rows.shape)


def offsets(rng, X):
    """Every column has one offset of up to half its spread, and noise of a tenth of it."""
    offset = rng.uniform(-0.5, 0.5, X.shape[1])
    return lambda rows: rows + X.std(axis=0) * (offset + 0.1 * rng.normal(size=rows.shape))


def failures(rng, X):
    """Half of the sensors fail in a fifth of the rows, and then read their lowest value."""
    rates = 0.2 * (rng.permutation(X.shape[1]) % 2)
    return lambda rows: np.where(rng.uniform(size=rows.shape) < rates, X.min(axis=0), rows)


def tables(seeds):
    """Train on clean rows and test on disturbed ones."""
    entrants = {"RidgeCV": methods.ridge, "ElasticNetCV": methods.elastic_net, **methods.INFORMED}
    entrants["robustreg"] = methods.robustreg
    entrants["robustreg, offset removed"] = methods.robustreg_without_offset
    for fault in (noise, offsets, failures):
        for name in data.TABLES:
            errors = {key: [] for key in entrants}
            for seed in seeds:
                rng, X, y, train, rest = _split(name, seed)
                both, test = rest[:TABLE_PAIRS], np.tile(rest[TABLE_PAIRS:], COPIES)
                disturb = fault(rng, X[train])
                after, new = disturb(X[both]), disturb(X[test])
                for key, method in entrants.items():
                    errors[key].append(
                        rmse(method(X[train], y[train], X[both], after)(new) - y[test])
                    )
            yield f"{name}, {fault.__name__}", errors


# Each set, in units of the columns' spread, beside its worst RMSE worked out from its definition.
# r is the test residuals, and c the absolute coefficients.
LIMITS = {
    "offsets": (
        rr.Offset(rr.FeatureWise(0.3, per_sample=True)),
        lambda r, c: max(rmse(r + 0.3 * c.sum()), rmse(r - 0.3 * c.sum())),
    ),
    "readings": (rr.EntryWise(0.1), lambda r, c: rmse(np.abs(r) + 0.1 * c.sum())),
    "one sensor": (
        rr.Cardinality(1, 0.5, per_sample=True),
        lambda r, c: rmse(r) + 0.5 * c.max(),
    ),
}


def worst(seeds):
    """The test error under the worst disturbance for each model, and then with none."""
    peers = {
        "RidgeCV": methods.ridge,
        "LassoCV": methods.lasso,
        "ElasticNetCV": methods.elastic_net,
    }
    for name in data.TABLES:
        errors = {limit: {} for limit in LIMITS}
        for seed in seeds:
            _, X, y, train, test = _split(name, seed)
            uninformed = {key: method(X[train], y[train]) for key, method in peers.items()}
            for limit, (uncertainty, worst_rmse) in LIMITS.items():
                fits = dict(uninformed)
                for goal in ("average", "worst"):
                    model = RobustRegressor(uncertainty, goal=goal)
                    fits[f'goal="{goal}"'] = model.fit(X[train], y[train]).predict
                for key, predict in fits.items():
                    identity = np.eye(X.shape[1])
                    coef, r = predict(identity) - predict(0 * identity), y[test] - predict(X[test])
                    errors[limit].setdefault(key, []).append((worst_rmse(r, np.abs(coef)), rmse(r)))
        yield from ((f"{name}, {limit}", found) for limit, found in errors.items())


def _split(name, seed):
    """A table standardized on its training half, which is what the peers' penalties need."""
    (X, y), rng = data.table(name), np.random.default_rng(seed)
    train, rest = np.array_split(rng.permutation(len(y)), 2)
    return rng, (X - X[train].mean(axis=0)) / X[train].std(axis=0), y, train, rest
