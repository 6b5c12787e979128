"""Declared sets against the same models written by hand in CVXPY: python -m benchmarks.sets.

The peer is Clarabel, with the factorization that is the faster for the shape. One that takes over
four seconds, or is stopped, runs on the first seed only.
"""

import argparse
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

import robustreg as rr
from benchmarks.command import print_heading, print_row
from benchmarks.timing import short, spread, timed, times
from benchmarks.workloads import Workload

SEEDS = 0, 1, 2

_SLOW = 4.0

_AGREES = 1e-6
"""A peer's objective must be within this of ours."""

LOSSES = {"l2": rr.L2(), "logistic": rr.Logistic(), "hinge": rr.Hinge()}


@dataclass(frozen=True)
class Declared(Workload):
    """`penalty` names the declaration, and `share` is its size."""

    @property
    def label(self):
        shape, loss = f"{self.rows:,}×{self.columns:,}", self.loss.replace("l2", "ℓ2")
        return f"{shape} | {loss} | {self.penalty}, {self.share:g}"

    @property
    def covariance(self):
        return 0.5 ** np.abs(np.subtract.outer(*[range(self.columns)] * 2))

    def arguments(self):
        """Those of `Problem`. The polytope is a box with one budget."""
        size, m = self.share, self.columns
        match self.penalty:
            case "RowWise":
                return {"uncertainty": rr.RowWise(size)}
            case "RowWise and an ℓ2 penalty":
                return {"uncertainty": rr.RowWise(size), "penalty": size * rr.L2()}
            case "EntryWise":
                return {"uncertainty": rr.EntryWise(size)}
            case "relative EntryWise":
                return {"uncertainty": rr.EntryWise(relative=size)}
            case "Mahalanobis penalty":
                return {"penalty": size * rr.Mahalanobis(self.covariance)}
            case "Polytope":
                T, s = np.r_[np.eye(m), np.ones((1, m))], size * np.r_[np.ones(m), m / 4]
                return {"uncertainty": rr.Polytope(T, s)}
        return {"uncertainty": rr.FeatureWise(size), "constraints": lambda b: [cp.sum(b) == 1]}

    def terms(self, coef):
        """The rows' width, if they have one, and the penalty."""
        size = self.share
        match self.penalty:
            case "RowWise":
                return size * cp.norm2(coef), 0
            case "RowWise and an ℓ2 penalty":
                return size * cp.norm2(coef), size * cp.norm2(coef)
            case "EntryWise":
                return size * cp.norm1(coef), 0
            case "relative EntryWise":
                return size * np.abs(self.data[0]) @ cp.abs(coef), 0
            case "Mahalanobis penalty":
                return None, size * cp.norm2(np.linalg.cholesky(self.covariance).T @ coef)
            case "Polytope":
                return None, size * cp.sum_largest(cp.abs(coef), self.columns / 4)
        return None, size * cp.norm1(coef)

    def worst(self, fitted, width):
        y = self.data[1]
        if self.loss == "l2":
            return cp.norm2(y - fitted if width is None else cp.abs(y - fitted) + width)
        against = width - cp.multiply(y, fitted)
        return cp.mean(cp.logistic(against) if self.loss == "logistic" else cp.pos(1 + against))

    def objective(self, coef, intercept):
        width, penalty = self.terms(cp.Constant(coef))
        return float((self.worst(self.data[0] @ coef + intercept, width) + penalty).value)


_CLASSIFIERS = "logistic", "hinge"

RACES = [
    Declared(2_000, 100, "l2", "RowWise", 0.1),
    Declared(2_000, 100, "l2", "EntryWise", 0.05),
    Declared(2_000, 100, "l2", "relative EntryWise", 0.05),
    Declared(2_000, 100, "l2", "Mahalanobis penalty", 1),
    Declared(2_000, 100, "l2", "Polytope", 2),
    Declared(2_000, 100, "l2", "FeatureWise with a sum of one", 2),
    *(Declared(20_000, 100, loss, "RowWise", 0.1) for loss in _CLASSIFIERS),
    *(Declared(20_000, 100, loss, "EntryWise", 0.05) for loss in _CLASSIFIERS),
    # Under a smaller box, or with no penalty, wide classes are separable.
    *(Declared(500, 5_000, loss, "RowWise and an ℓ2 penalty", 0.1) for loss in _CLASSIFIERS),
    *(Declared(500, 5_000, loss, "EntryWise", 0.15) for loss in _CLASSIFIERS),
    Declared(500, 5_000, "l2", "EntryWise", 0.05),
]

TALL = [
    Declared(10_000, 50, "l2", "EntryWise", 0.05),
    Declared(10_000, 50, "l2", "Polytope", 2),
    Declared(10_000, 50, "hinge", "EntryWise", 0.05),
]


def ours(work):
    solution = rr.Problem(*work.data, loss=LOSSES[work.loss], **work.arguments()).solve("native")
    assert solution.status == "optimal"
    return solution.coef, solution.intercept


def by_hand(work):
    coef, intercept = cp.Variable(work.columns), cp.Variable()
    (width, penalty), fitted = work.terms(coef), work.data[0] @ coef + intercept
    constraints = [cp.sum(coef) == 1] if "sum of one" in work.penalty else []
    if width is not None and width.size == 1:  # Else every row would hold a copy of the norm.
        norm, width = width, cp.Variable(nonneg=True)
        constraints.append(norm <= width)
    if width is not None and work.loss == "l2":  # Else both sides of |r| would hold a copy of X.
        product, fitted = fitted, cp.Variable(work.rows)
        constraints.append(fitted == product)
    method = "qdldl" if min(work.rows, work.columns) <= 200 else "auto"
    problem = cp.Problem(cp.Minimize(work.worst(fitted, width) + penalty), constraints)
    problem.solve("CLARABEL", direct_solve_method=method, max_threads=1)
    return coef.value, float(intercept.value)


def on_each_seed(work):
    mine = [timed(ours, work.but(seed=seed), 600) for seed in SEEDS]
    assert all(timing.objective is not None for timing in mine), f"{work.label} was not certified."
    return mine


def race(work, cap):
    mine = on_each_seed(work)
    first = timed(by_hand, work, cap)
    if first.objective is None:
        stopped = f"over {short(cap)} | over {times(cap / mine[0].seconds)}"
        peer = f"{first.failure} | " if first.failure else stopped
    else:
        others = SEEDS[1:] if first.seconds < _SLOW else ()
        theirs = [first, *(timed(by_hand, work.but(seed=seed), 600) for seed in others)]
        pairs = list(zip(mine, theirs, strict=False))
        excess = [b.objective / a.objective - 1 for a, b in pairs]
        assert min(excess) > -_AGREES / 10, "Clarabel beat a certified fit."
        seconds, ratios = [b.seconds for b in theirs], [b.seconds / a.seconds for a, b in pairs]
        peer = spread(seconds) if others else short(first.seconds)
        peer += f", {max(excess):.0e} high" if max(excess) > _AGREES else ""
        peer += " | " + (spread(ratios, times) if others else times(ratios[0]))
    return work.label, spread([timing.seconds for timing in mine]), peer


def growth(work):
    sizes = work, work.but(rows=10 * work.rows)
    small, large = (np.array([timing.seconds for timing in on_each_seed(size)]) for size in sizes)
    return work.label, spread(small), spread(large), spread(large / small, times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the rows that contain this text")
    parser.add_argument("--cap", type=float, default=20, help="seconds until the peer is stopped")
    arguments = parser.parse_args()
    print_heading("Size", "Loss", "Declaration", "robustreg", "By hand", "Speed-up")
    for work in (work for work in RACES if arguments.only in work.label):
        print_row(*race(work, arguments.cap))
    print_heading("Size", "Loss", "Declaration", "Time", "Ten times the rows", "Ratio")
    for work in (work for work in TALL if arguments.only in work.label):
        print_row(*growth(work))


if __name__ == "__main__":
    main()
