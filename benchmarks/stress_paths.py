"""Looking for false certificates on paths: python -m benchmarks.stress_paths [--tables] [COUNT].

Every point's objective is recomputed by `Problem.objective`, and its dual vector is put through the
certificate of single fits. Some points are solved again by the solver of single fits.
"""

from functools import partial

import numpy as np
import scipy.sparse as sp

import robustreg as rr
from benchmarks.command import run_stress_test
from benchmarks.real_tables import real_design
from benchmarks.stress import is_beaten
from robustreg.problem import model_of
from robustreg.solvers import floored
from robustreg.solvers._certificate import certify
from robustreg.solvers._lower_bound import Multipliers

DESIGNS = ("plain", "smooth", "copies", "one-hot", "counts", "units", "offsets", "near copies")


def random_design(rng):
    n, m = [(12, 4), (40, 10), (25, 60), (60, 200), (400, 150), (300, 20)][rng.integers(6)]
    X, kind = rng.standard_normal((n, m)), rng.choice(DESIGNS)
    if kind == "smooth":
        X = X.cumsum(axis=1).cumsum(axis=1)
    elif kind in ("copies", "near copies"):
        X[:, m // 2 :] *= 0 if kind == "copies" else 10.0 ** -rng.integers(4, 14)
        X[:, m // 2 :] += X[:, : m // 2] * rng.choice([-1, 1, 2], m // 2)
    elif kind == "one-hot":
        X = np.hstack([np.eye(4)[rng.integers(4, size=n)] for _ in range(m // 4)])
    elif kind == "counts":
        X = rng.poisson(2 / np.arange(1, m + 1) ** 0.7, (n, m)).astype(float)
    noise = rng.choice([1, 1, 1e-3, 0]) * rng.standard_t(3, n)
    y = X[:, :4] @ rng.normal(size=4) + noise
    y = y.round() if rng.random() < 0.2 else y
    if kind == "units":
        X, y = X * 10.0 ** rng.integers(-4, 5, m), y * 10.0 ** rng.integers(-8, 9)
    elif kind == "offsets":
        X, y = X + 10.0 ** rng.integers(0, 7, m), y + 1e6
    return X, y, kind


def random_problem(rng, design):
    """A problem of a kind that has a method for whole paths, and a description of it."""
    X, y, kind = design(rng)
    (n, m), options = X.shape, {"fit_intercept": bool(rng.random() < 0.8)}
    loss = [rr.SquaredError(), rr.L2(), 3 * rr.L2(), rr.Logistic()][rng.integers(4)]
    is_logistic = loss == rr.Logistic()
    is_grouped = not is_logistic and rng.random() < 0.4
    groups = rng.integers(max(m // 3, 1), size=m) if is_grouped else np.arange(m)
    size = len(set(groups))
    weights = rng.uniform(0.3, 3, size) if rng.random() < 0.5 else np.ones(size)
    if not is_grouped and rng.random() < 0.5:
        weights *= np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    if size > 2 and rng.random() < 0.3:
        weights[rng.integers(size, size=min(size // 2, 3))] = 0
    if rng.random() < 0.3:
        options["sample_weight"] = rng.choice([0, 0.5, 1, 4], n, p=[0.1, 0.3, 0.3, 0.3])
    if not is_grouped and rng.random() < 0.25:
        side = np.where(weights > 0, rng.integers(-1, 2, m), 0)
        options["bounds"] = np.where(side > 0, 0, -np.inf), np.where(side < 0, 0, np.inf)
    if is_grouped or is_logistic or rng.random() < 0.6:
        options["penalty"] = rr.GroupL2(groups, weights) if is_grouped else rr.L1(weights)
    else:
        options["uncertainty"] = rr.FeatureWise(weights)
    stored = sp.csr_array(X) if rng.random() < 0.25 else X
    y = np.argsort(np.argsort(y)) >= n // 3 if is_logistic else y
    traits = [*options, *["free"] * (not weights.all()), *["groups"] * is_grouped]
    description = f"{kind}, {X.shape}, {loss!r}, {type(stored).__name__}, {', '.join(traits)}"
    return rr.Problem(stored, y, loss=loss, **options), description


def findings(problem, path, again=(3, -1)):
    """What is wrong with a path. The points at the indices `again` are solved singly too."""
    found = dict.fromkeys(("with a wrong objective", "with an unproved gap", "beaten"), False)
    for at, solution in enumerate(path):
        scaled = problem.replace(
            penalty=problem.penalty and path.scales[at] * problem.penalty,
            uncertainty=problem.uncertainty and path.scales[at] * problem.uncertainty,
        )
        if solution.status != "optimal":
            continue
        model = model_of(scaled)
        point = model.point(solution.coef, solution.intercept)
        error = abs(model.objective(point) - solution.objective)
        # Going through the intercept in the user's units rounds at the size of the means.
        lost = 1e-15 * (abs(solution.intercept) + np.abs(model.design.means) @ np.abs(point.coef))
        allowed = 1e-8 * floored(solution.objective, model.null_loss, model.loss.degree)
        allowed += lost * np.abs(solution.dual).sum() + model.loss.value(0 * model.y + lost) * (
            not model.loss.margin
        )
        found["with a wrong objective"] |= bool(error > allowed)
        if problem.uncertainty is None:
            proof = certify(model, point, Multipliers(model.layout.keep(solution.dual)), "", 1e-8)
            found["with an unproved gap"] |= bool(proof.objective - proof.bound > 2 * allowed)
        if at in again or at - len(path) in again:
            found["beaten"] |= is_beaten(scaled, solution, scaled.solve().objective)
    return found


def judge(seed, design=random_design):
    rng = np.random.default_rng(seed)
    problem, description = random_problem(rng, design)
    try:
        path = problem.path(n_scales=12, min_ratio=rng.choice([1e-1, 1e-2, 1e-4]))
    except rr.SpecificationError as error:
        return f"{description}: {str(error)[:50]}", {"refused": True}
    return description, findings(problem, path) | {"uncertified": path.gaps.max() > 1e-8}


if __name__ == "__main__":
    run_stress_test(__doc__, judge, 1000, tables=partial(judge, design=real_design))
