"""How often intervals cover, by simulation: `python -m benchmarks.coverage [STUDY ...]`.

Data set number i is drawn with seed i. `--trials` sets how many there are.
"""

import argparse
import time
import warnings

import numpy as np
from scipy import stats

import robustreg as rr
from benchmarks.command import print_heading, print_row
from robustreg.estimators import (
    InferenceWarning,
    RobustClassifier,
    RobustRegressor,
    bootstrap,
    inference,
)
from robustreg.estimators import StructuredQuantileRegressor as Quantiles

SLOPES = np.array([1.0, -1.0, 0.0])
NOISE = stats.t(5)


def draw(n, seed, *, growth=2.0, cluster_size=1):
    """Uniform features, and t noise whose spread is 1 + growth·x₀.

    In a cluster, x₀ is the same, and the noise has a Gaussian copula with correlation 1/2.
    """
    rng, ids = np.random.default_rng(seed), np.arange(n) // cluster_size
    X = rng.uniform(size=(n, 3))
    X[:, 0] = X[ids, 0]
    normal = (rng.normal(size=n)[ids] + rng.normal(size=n)) / np.sqrt(2)
    return X, X @ SLOPES + (1 + growth * X[:, 0]) * NOISE.ppf(stats.norm.cdf(normal)), ids


def slopes_at(level):
    """The true slopes of a fit that aims at this level of the noise."""
    return SLOPES + np.array([2 * level, 0, 0])


def covers(interval, truth):
    return np.mean((interval[:, 0] <= truth) & (truth <= interval[:, 1]))


def formulas(trials):
    """The share of true slopes in 95% intervals from `inference`."""
    expectile = stats.expectile(NOISE.ppf(np.linspace(0, 1, 200_001)[1:-1]), 0.8)
    cases = [
        *(
            (f"Quantile {tau}, {method}", Quantiles(tau, alpha=0), method, NOISE.ppf(tau))
            for tau in (0.5, 0.9)
            for method in ("sandwich", "kernel")
        ),
        ("Least squares", RobustRegressor(scale=0), "sandwich", 0),
        ("Huber", RobustRegressor(loss=rr.Huber(), scale=0), "sandwich", 0),
        ("Expectile 0.8", RobustRegressor(loss=rr.Expectile(0.8), scale=0), "sandwich", expectile),
        ("Logistic", RobustClassifier(scale=0), "sandwich", 0),
    ]
    print_heading("Fit", "100 rows", "1,000 rows", "50 clusters of 20", "The same, ignored")
    for name, model, method, level in cases:
        shares = []
        for n, size, is_told in [
            (100, 1, False),
            (1000, 1, False),
            (1000, 20, True),
            (1000, 20, False),
        ]:
            hits = []
            for seed in range(trials):
                X, y, ids = draw(n, seed, cluster_size=size)
                if isinstance(model, RobustClassifier):
                    uniform = NOISE.cdf((y - X @ SLOPES) / (1 + 2 * X[:, 0]))
                    y = X @ SLOPES + stats.logistic.ppf(uniform) > 0
                result = inference(model, X, y, method=method, clusters=ids if is_told else None)
                hits.append(covers(result.interval, slopes_at(level)))
            shares.append(f"{np.mean(hits):.1%}")
        print_row(name, *shares)


def equal_slopes(trials):
    """How often the test rejects at 5%, at the quartiles, with equal slopes and with unequal."""
    model = Quantiles([0.25, 0.5, 0.75], alpha=0)
    for method in ("sandwich", "kernel"):
        for n, growth in [(100, 0), (1000, 0), (1000, 2)]:
            samples = (draw(n, seed, growth=growth)[:2] for seed in range(trials))
            tests = [inference(model, *data, method=method).test_equal_slopes() for data in samples]
            share = np.mean([test.pvalue < 0.05 for test in tests])
            print(f"{method}, {n} rows, growth {growth}: {share:.1%} rejected", flush=True)


def resampling(trials):
    """The share of true slopes in 95% intervals from 99 resamples of 200 rows."""
    for model in (RobustRegressor(scale=0), Quantiles(alpha=0), Quantiles(alpha=0.02)):
        results = (
            bootstrap(model, *draw(200, seed)[:2], n_resamples=99, seed=seed)
            for seed in range(trials // 5)
        )
        print(f"{model}: {np.mean([covers(r.interval, SLOPES) for r in results]):.1%}", flush=True)


def prediction(trials):
    """The share of 2,000 new rows in 90% intervals, before and after calibrating on 200."""
    for n, m in [(100, 30), (200, 10), (2000, 10)]:
        shares = []
        for seed in range(trials // 2):
            rng = np.random.default_rng(seed)
            X = rng.uniform(size=(n + 2200, m))
            y = X[:, 0] + (1 + 2 * X[:, 1]) * rng.standard_t(5, len(X))
            model = Quantiles([0.05, 0.95], alpha=0).fit(X[:n], y[:n])
            plain = covers(model.predict_interval(X[-2000:]), y[-2000:])
            model.calibrate(X[n:-2000], y[n:-2000])
            shares.append([plain, covers(model.predict_interval(X[-2000:]), y[-2000:])])
        print_row(f"{n} × {m}", *(f"{share:.1%}" for share in np.mean(shares, axis=0)))


def speed(trials):
    """The CPU time of `inference` on 28,000 × 30 at five quantiles, over five data sets."""
    model = Quantiles([0.1, 0.25, 0.5, 0.75, 0.9], alpha=0)
    for method in ("sandwich", "kernel"):
        seconds = []
        for seed in range(5):
            rng = np.random.default_rng(seed)
            X = rng.normal(size=(28_000, 30))
            y = X.sum(axis=1) + (1 + np.abs(X[:, 0])) * rng.standard_t(3, len(X))
            start = time.process_time()
            inference(model, X, y, method=method)
            seconds.append(time.process_time() - start)
        print(f"{method}: {np.median(seconds):.2f} s, at most {max(seconds):.2f} s")


if __name__ == "__main__":
    studies = {it.__name__: it for it in (formulas, equal_slopes, resampling, prediction, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=", ".join(studies))
    parser.add_argument("--trials", type=int, default=200)
    arguments = parser.parse_args()
    for category in (InferenceWarning, rr.EmptyFitWarning):
        warnings.simplefilter("ignore", category)
    for name in arguments.studies or studies:
        print(studies[name].__doc__)
        studies[name](arguments.trials)
