"""Declared sets against the same models written by hand in CVXPY: `python -m benchmarks.sets`.

Times are CPU seconds on one thread, from building the problem to its solution. The peer is
Clarabel with QDLDL, its faster factorization at this shape.
A row whose objectives differ by more than 1e-6 says so.
"""

import argparse
import time
import warnings

import cvxpy as cp
import numpy as np
from threadpoolctl import threadpool_limits

import robustreg as rr
from benchmarks.timing import short
from benchmarks.workloads import Workload

SEEDS = 0, 1, 2

LOSSES = {
    "ℓ2": (rr.L2(), lambda y, z, h: cp.norm2(y - z if h is None else cp.abs(y - z) + h)),
    "logistic": (rr.Logistic(), lambda y, z, h: cp.mean(cp.logistic(h - cp.multiply(y, z)))),
    "hinge": (rr.Hinge(), lambda y, z, h: cp.mean(cp.pos(1 + h - cp.multiply(y, z)))),
}

CASES = [
    ("ℓ2", "RowWise", 20),
    ("ℓ2", "EntryWise", 20),
    ("ℓ2", "EntryWise, relative", 20),
    ("ℓ2", "Mahalanobis penalty", 20),
    ("ℓ2", "Polytope", 10),
    ("ℓ2", "FeatureWise, sum of one", 10),
    ("logistic", "RowWise", 50),
    ("logistic", "EntryWise", 50),
    ("hinge", "RowWise", 50),
    ("hinge", "EntryWise", 50),
]

TALL = [("ℓ2", "EntryWise"), ("ℓ2", "Polytope"), ("logistic", "EntryWise")]


def declared(name, X):
    """The arguments of `Problem`."""
    m = X.shape[1]
    return {
        "RowWise": lambda: {"uncertainty": rr.RowWise(0.1)},
        "EntryWise": lambda: {"uncertainty": rr.EntryWise(0.05)},
        "EntryWise, relative": lambda: {"uncertainty": rr.EntryWise(relative=0.05)},
        "Mahalanobis penalty": lambda: {"penalty": rr.Mahalanobis(_covariance(m))},
        "Polytope": lambda: {
            "uncertainty": rr.Polytope(np.r_[np.eye(m), np.ones((1, m))], np.r_[[2.0] * m, m / 2])
        },
        "FeatureWise, sum of one": lambda: {
            "uncertainty": rr.FeatureWise(2.0),
            "constraints": lambda coef: [cp.sum(coef) == 1],
        },
    }[name]()


def written(name, X, coef):
    """The rows' width, the penalty and the constraints. A common width is one variable."""
    t, m = cp.Variable(nonneg=True), X.shape[1]
    return {
        "RowWise": lambda: (t, 0, [0.1 * cp.norm2(coef) <= t]),
        "EntryWise": lambda: (t, 0, [0.05 * cp.norm1(coef) <= t]),
        "EntryWise, relative": lambda: (0.05 * np.abs(X) @ cp.abs(coef), 0, []),
        "Mahalanobis penalty": lambda: (
            None,
            cp.norm2(np.linalg.cholesky(_covariance(m)).T @ coef),
            [],
        ),
        "Polytope": lambda: (None, 2 * cp.sum(cp.pos(cp.abs(coef) - t)) + m / 2 * t, []),
        "FeatureWise, sum of one": lambda: (None, 2 * cp.norm1(coef), [cp.sum(coef) == 1]),
    }[name]()


def _covariance(m):
    return 0.5 ** np.abs(np.subtract.outer(range(m), range(m)))


def ours(loss, name, X, y):
    solution = rr.Problem(X, y, loss=LOSSES[loss][0], **declared(name, X)).solve()
    return solution.objective if solution.status == "optimal" else np.nan


def by_hand(loss, name, X, y):
    coef = cp.Variable(X.shape[1])
    width, penalty, constraints = written(name, X, coef)
    predictions = X @ coef + cp.Variable()
    if loss == "ℓ2" and width is not None:  # Else both sides of |r| would hold a copy of X.
        fitted, predictions = predictions, cp.Variable(len(y))
        constraints = [*constraints, predictions == fitted]
    worst = LOSSES[loss][1](y, predictions, width)
    problem = cp.Problem(cp.Minimize(worst + penalty), constraints)
    try:
        return problem.solve("CLARABEL", direct_solve_method="qdldl")
    except cp.SolverError:
        return np.nan


def timed(solve, loss, name, shape, seed, runs=1):
    """The median CPU time, and the objective."""
    X, y = Workload(*shape, "l2", "l1", 0, seed=seed).data[:2]
    y, times = y if loss == "ℓ2" else np.where(y > 0, 1.0, -1.0), []
    for _ in range(runs):
        start = time.process_time()
        objective = solve(loss, name, X, y)
        times.append(time.process_time() - start)
    return np.median(times), objective


def spread(values, show=short):
    return f"{show(np.median(values))} ({show(min(values))} to {show(max(values))})"


def compared(loss, name, target, shape):
    timed(ours, loss, name, (200, 30), 0)  # Imports are no part of a solve.
    mine, objectives = np.transpose([timed(ours, loss, name, shape, seed, 3) for seed in SEEDS])
    theirs, best = np.transpose([timed(by_hand, loss, name, shape, seed) for seed in SEEDS])
    ratios = spread(theirs / mine, "{:.0f}×".format)
    notes = "" if np.median(theirs / mine) >= target else " (missed)"
    if not (np.abs(objectives / best - 1) <= 1e-6).all():
        notes += f"; ours over the peer's objective: {objectives / best}"
    return f"| {loss} | {name} | {spread(mine)} | {spread(theirs)} | {ratios} | {target}×{notes} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the rows that contain this text")
    only = parser.parse_args().only
    warnings.simplefilter("ignore")
    print("| Loss, at 2,000×100 | Declaration | Ours | By hand | Speed-up | Target |")
    print("|---|---|---|---|---|---|")
    for loss, name, target in CASES:
        if only in f"{loss} {name}":
            print(compared(loss, name, target, (2_000, 100)), flush=True)
    print("\n| Loss | Declaration | 10,000×50 | 100,000×50 |\n|---|---|---|---|")
    for loss, name in TALL:
        if only in f"{loss} {name} tall":
            cells = []
            for rows in (10_000, 100_000):
                times, found = np.transpose([timed(ours, loss, name, (rows, 50), s) for s in SEEDS])
                cells.append(spread(times) + (", not certified" if np.isnan(found).any() else ""))
            print(f"| {loss} | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
