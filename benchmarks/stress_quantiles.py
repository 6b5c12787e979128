"""Looking for false certificates: python -m benchmarks.stress_quantiles [--tables] [COUNT] [FIRST].

Each random problem is fitted along a path, at many levels, and on resamples. Some fits of each kind
are solved again by HiGHS, and both points are judged in plain NumPy.
"""

import warnings
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog

import robustreg as rr
from benchmarks.command import run_stress_test
from benchmarks.real_tables import real_design
from benchmarks.stress_paths import random_design
from robustreg.estimators import StructuredQuantileRegressor, bootstrap

LEVELS = (1e-4, 0.01, 0.1, 0.2, 0.25, 1 / 3, 0.5, 0.6, 0.75, 0.9, 0.99, 0.9999)


@dataclass(frozen=True)
class Pinball:
    """The weighted mean of ρ_τ(y − X·coef − intercept), plus Σ pricesⱼ·|coefⱼ|."""

    X: np.ndarray
    y: np.ndarray
    tau: float
    prices: np.ndarray
    weights: np.ndarray
    has_intercept: bool = True

    def objective(self, coef, intercept):
        r = self.y - self.X.astype(np.longdouble) @ coef - intercept
        loss = np.average(np.maximum(self.tau * r, (self.tau - 1) * r), weights=self.weights)
        return float(loss + self.prices @ np.abs(coef))

    def least(self):
        """The objective at HiGHS's point, for the program in standardized columns."""
        (n, m), ones = self.X.shape, float(self.has_intercept)
        means, center = ones * self.X.mean(axis=0), ones * np.median(self.y)
        units, unit = np.abs(self.X - means).max(axis=0), np.abs(self.y - center).mean() or 1.0
        units[units == 0] = 1
        A = sp.hstack([(self.X - means) / units, np.full((n, 1), ones), sp.eye_array(n)])
        shares = self.weights / self.weights.sum()
        costs = [np.r_[self.prices / units, 0, side * shares] for side in (self.tau, 1 - self.tau)]
        found = linprog(
            n * np.concatenate(costs), A_eq=sp.hstack([A, -A]), b_eq=(self.y - center) / unit
        )
        if found.x is None:
            return np.inf
        x = unit * np.subtract(*found.x.reshape(2, -1))
        return self.objective(coef := x[:m] / units, ones * (center + x[m] - means @ coef))

    def is_beaten(self, coef, intercept):
        """Whether HiGHS does better by more than the default `tol` and rounding explain."""
        center = self.has_intercept * np.quantile(self.y[self.weights > 0], self.tau)
        reached, null = self.objective(coef, intercept), self.objective(0 * coef, center)
        rounding = 1e-15 * (abs(intercept) + np.abs(self.X).max(axis=0) @ np.abs(coef))
        return reached > self.least() + 2e-8 * max(reached, 1e-4 * null) + rounding


def copies_drawn(weights, n_resamples, seed=0):
    """How often `bootstrap` draws each row in each resample."""
    rows = np.flatnonzero(weights)
    for own in np.random.default_rng(seed).integers(2**63, size=n_resamples).tolist():
        drawn = np.random.default_rng(own).integers(len(rows), size=len(rows))
        yield np.bincount(rows[drawn], minlength=len(weights))


def random_work(rng, design):
    X, y, kind = design(rng)
    n, m = X.shape
    if rng.random() < 0.15:
        y, kind = rng.poisson(1 + (y > np.median(y))).astype(float), f"{kind}, tied y"
    elif rng.random() < 0.1:
        y, kind = y + 1e9 * y.std() * (np.arange(n) == 0), f"{kind}, an outlier"
    prices = rng.uniform(0.3, 3, m) if rng.random() < 0.5 else np.ones(m)
    if m > 2 and rng.random() < 0.3:
        prices[rng.integers(m, size=min(m // 2, 3))] = 0
    weights = np.ones(n)
    if rng.random() < 0.3:
        weights = rng.choice([0, 0.5, 1, 4], n, p=[0.1, 0.3, 0.3, 0.3])
    work = Pinball(X, y, float(rng.choice(LEVELS)), prices, weights, bool(rng.random() < 0.8))
    return work, f"{kind}, {X.shape}, τ = {work.tau:.4g}"


def judge(seed, design=random_design):
    rng = np.random.default_rng(seed)
    work, description = random_work(rng, design)
    X = sp.csr_array(work.X) if rng.random() < 0.2 else work.X
    y, weights, found = work.y, work.weights, {}
    shared = {"penalty": rr.L1(work.prices), "fit_intercept": work.has_intercept}

    def check(kind, gap, coef, intercept, **changes):
        name = f"{kind} beaten" if gap <= 1e-8 else f"{kind} uncertified"
        is_wrong = gap > 1e-8 or replace(work, **changes).is_beaten(coef, intercept)
        found[name] = found.get(name, False) or is_wrong

    problem = rr.Problem(X, y, loss=rr.Quantile(work.tau), sample_weight=weights, **shared)
    largest = problem.critical_scale() or 1.0
    path = problem.path(scales=largest * np.geomspace(1, rng.choice([1e-2, 1e-4, 1e-12]), 12))
    for at in {3, 11, path.gaps.argmax()}:
        prices = path.scales[at] * work.prices
        check("path", path.gaps[at], path.coefs[at], path.intercepts[at], prices=prices)

    alpha = rng.choice([0, 0, 0.01, 0.2]) * largest
    model = StructuredQuantileRegressor(LEVELS, alpha=alpha, **shared).fit(X, y, weights)
    for at in {*rng.integers(len(LEVELS), size=2), model.gap_.argmax()}:
        fit = model.gap_[at], model.coef_[at], model.intercept_[at]
        check("level", *fit, tau=LEVELS[at], prices=alpha * work.prices)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.set_params(quantile=work.tau)
        result = bootstrap(model, X, y, sample_weight=weights, n_resamples=8)
    gap = float(any(issubclass(one.category, rr.ConvergenceWarning) for one in caught))
    for at, copies in list(enumerate(copies_drawn(weights, 8)))[::7]:
        fit = gap, result.coefs[at], result.intercepts[at]
        check("resample", *fit, weights=copies * weights, prices=alpha * work.prices)
    return description, found


if __name__ == "__main__":
    run_stress_test(__doc__, judge, 500, tables=partial(judge, design=real_design))
