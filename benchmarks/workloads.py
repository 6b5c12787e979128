"""The benchmark's problems, in plain NumPy, so that every solver gets the same work.

Each minimizes loss(y − X·coef − intercept) + strength·penalty(coef). Nothing here uses robustreg,
so `objective` is an independent judge of every solver's answer.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.optimize import brentq
from scipy.special import ndtri

from benchmarks.designs import DESIGNS

TAU, GROUP, K, EPSILON = 0.7, 5, 10, 1.35


@dataclass(frozen=True)
class Workload:
    """`share` is the strength over that which zeroes every coefficient.

    X is Gaussian, unless `design` names one of `DESIGNS`. That one sets the size, in `drawn`.
    """

    rows: int
    columns: int
    loss: str
    penalty: str
    share: float
    density: float | None = None
    seed: int = 0
    order: str = "F"
    design: str | None = None

    def but(self, **changes):
        return replace(self, **changes)

    def drawn(self, seed):
        work = self.but(seed=seed)
        rows, columns = work.data[0].shape if self.design else (self.rows, self.columns)
        return work.but(rows=rows, columns=columns)

    @cached_property
    def data(self):
        """Neighbouring features correlate by 0.5, the first 20 matter, and the noise is t(3).

        To classify, y is replaced by its sign.
        """
        rng, shape = np.random.default_rng(self.seed), (self.rows, self.columns)
        if self.design:
            return DESIGNS[self.design](rng)
        if self.density is None:
            X = rng.standard_normal(shape[::-1]).T
            for j in range(1, self.columns):
                X[:, j] *= np.sqrt(0.75)
                X[:, j] += X[:, j - 1] / 2
            X = np.asarray(X, order=self.order)
        else:
            X = sp.random(
                *shape, self.density, "csc", random_state=rng, data_rvs=rng.standard_normal
            )
        signs = rng.choice([-1, 1], 20) * (1 if self.density is None else 10)
        y = 1 + X[:, :20] @ signs + rng.standard_t(3, self.rows)
        return X, np.sign(y) if self.loss in ("logistic", "hinge") else y

    @cached_property
    def ranks(self):
        """OWL's weights: those of SLOPE at a false discovery rate of 0.1."""
        return -ndtri(np.arange(1, self.columns + 1) / (20 * self.columns))

    @cached_property
    def strength(self):
        X, y = self.data
        if not self.share:
            return 0.0
        centred = y - y.mean()
        slopes = {
            "quantile": (TAU - (y < np.quantile(y, TAU))) / self.rows,
            "l2": centred / np.linalg.norm(centred),
            "squared": centred / self.rows,
            "logistic": centred / (2 * self.rows),
            "hinge": centred / (1 + abs(y.mean())) / self.rows,  # One of its subgradients.
        }
        return self.share * self._dual_norm(X.T @ slopes[self.loss])

    def _dual_norm(self, g):
        sizes = -np.sort(-np.abs(g))
        match self.penalty:
            case "l1":
                return sizes[0]
            case "group":
                return np.hypot.reduce(g.reshape(-1, GROUP), axis=1).max()
            case "owl":
                return np.max(np.cumsum(sizes) / np.cumsum(self.ranks))
            case "ksupport":
                return np.hypot.reduce(sizes[:K])
        return max(sizes[0], sizes.sum() / K)

    def _norm(self, coef):
        sizes = -np.sort(-np.abs(coef))
        match self.penalty:
            case "l1":
                return sizes.sum()
            case "group":
                return np.hypot.reduce(np.abs(coef).reshape(-1, GROUP), axis=1).sum()
            case "owl":
                return self.ranks @ sizes
            case "ksupport":  # The tail is spread evenly over the places that the head leaves.
                head = next(h for h in range(K) if sizes[h] * (K - h) <= sizes[h:].sum())
                return np.sqrt(sizes[:head] @ sizes[:head] + sizes[head:].sum() ** 2 / (K - head))
        return sizes[:K].sum()

    def objective(self, coef, intercept):
        X, y = self.data
        r = y - X @ coef - intercept
        losses = {
            "quantile": lambda: np.mean(r * (TAU - (r < 0))),
            "l2": lambda: np.linalg.norm(r),
            "squared": lambda: np.mean(r**2) / 2,
            "logistic": lambda: np.mean(np.logaddexp(0, y * r - 1)),
            "hinge": lambda: np.mean(np.maximum(y * r, 0)),
            "huber": lambda: _huber(r),
        }
        return losses[self.loss]() + self.strength * self._norm(coef)


def _huber(r):
    """At its best scale, the clipped scores have a mean square of 1."""

    def scores(scale):
        return np.clip(r / scale, -EPSILON, EPSILON)

    top = 2 * np.abs(r).max()
    return np.mean(r * scores(brentq(lambda s: np.mean(scores(s) ** 2) - 1, 1e-9 * top, top)))


WORKLOADS = {
    "quantile-l1-small": Workload(200, 500, "quantile", "l1", 0.3),
    "quantile-l1-wide": Workload(500, 5000, "quantile", "l1", 0.3),
    "quantile-l1-saturated": Workload(500, 5000, "quantile", "l1", 0.1),
    "quantile-l1-tall": Workload(20_000, 100, "quantile", "l1", 0.02),
    "quantile-l1-sparse": Workload(5000, 20_000, "quantile", "l1", 0.3, density=0.005),
    "quantile-plain-huge": Workload(200_000, 50, "quantile", "l1", 0),
    "quantile-group-wide": Workload(500, 5000, "quantile", "group", 0.3),
    "quantile-owl-small": Workload(200, 500, "quantile", "owl", 0.3),
    "quantile-ksupport-wide": Workload(500, 5000, "quantile", "ksupport", 0.3),
    "quantile-l1-spectra": Workload(0, 0, "quantile", "l1", 0.01, design="spectra"),
    "quantile-l1-one-hot": Workload(0, 0, "quantile", "l1", 0.05, design="one-hot"),
    "quantile-l1-counts": Workload(0, 0, "quantile", "l1", 0.05, design="counts"),
    "featurewise-spectra": Workload(0, 0, "l2", "l1", 0.01, design="spectra"),
    "featurewise-one-hot": Workload(0, 0, "l2", "l1", 0.05, design="one-hot"),
    "featurewise-wide": Workload(500, 5000, "l2", "l1", 0.3),
    "cardinality-tall": Workload(5000, 500, "l2", "cardinality", 0.3),
    "lasso-wide": Workload(500, 5000, "squared", "l1", 0.1),
    "slope-wide": Workload(500, 5000, "squared", "owl", 0.1),
    "logistic-l1-wide": Workload(500, 5000, "logistic", "l1", 0.1),
    "logistic-l1-tall": Workload(20_000, 100, "logistic", "l1", 0.02),
    "huber-plain-tall": Workload(20_000, 100, "huber", "l1", 0),
    "hinge-l1-wide": Workload(500, 5000, "hinge", "l1", 0.3),
    "hinge-l1-tall": Workload(20_000, 100, "hinge", "l1", 0.02),
}
