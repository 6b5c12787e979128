"""How each solver solves a workload. Each returns `(coef, intercept)`, and R its own time too."""

from functools import partial

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog

import robustreg as rr
from benchmarks.r import has, session
from benchmarks.workloads import EPSILON, GROUP, TAU, K

PEER_TOLERANCE = 1e-6
"""Iterative peers are asked only for the accuracy that qualifies them. robustreg certifies 1e-8."""


def problem(work):
    X, y = work.data
    if work.loss == "l2":
        is_budgeted = work.penalty == "cardinality"
        noise = rr.Cardinality(K, work.strength) if is_budgeted else rr.FeatureWise(work.strength)
        return rr.Problem(X, y, uncertainty=noise)
    match work.penalty:
        case "group":
            norm = rr.GroupL2(np.arange(work.columns) // GROUP)
        case "owl":
            norm = rr.OWL(work.ranks)
        case "ksupport":
            norm = rr.KSupport(K)
        case _:
            norm = rr.L1()
    loss = {
        "quantile": rr.Quantile(TAU),
        "squared": rr.SquaredError(),
        "logistic": rr.Logistic(),
        "hinge": rr.Hinge(),
        "huber": rr.Huber(EPSILON),
    }[work.loss]
    return rr.Problem(X, y, loss=loss, penalty=work.strength * norm if work.strength else None)


def robustreg(work):
    solution = problem(work).solve("native")
    assert solution.status == "optimal"
    return solution.coef, solution.intercept


def quantile_regressor(work, solver):
    from sklearn.linear_model import QuantileRegressor

    fit = QuantileRegressor(quantile=TAU, alpha=work.strength, solver=solver).fit(*work.data)
    return fit.coef_, fit.intercept_


def lasso(work):
    from sklearn.linear_model import Lasso

    fit = Lasso(work.strength, tol=PEER_TOLERANCE, max_iter=10**5).fit(*work.data)
    return fit.coef_, fit.intercept_


def sqrt_lasso(work):
    from skglm.experimental import SqrtLasso

    X, y = work.data
    means, estimator = (
        X.mean(axis=0),
        SqrtLasso(work.strength, tol=PEER_TOLERANCE, fit_intercept=False),
    )
    coef = estimator.fit(X - means, y - y.mean()).coef_
    return coef, y.mean() - means @ coef


def slope(work):
    from sortedl1 import Slope

    fit = Slope(lam=work.ranks, alpha=work.strength, tol=PEER_TOLERANCE).fit(*work.data)
    return np.ravel(fit.coef_), float(np.ravel(fit.intercept_)[0])


def liblinear(work):
    """It penalizes the intercept as one more feature, whose size makes that negligible."""
    from sklearn.linear_model import LogisticRegression

    options = {"solver": "liblinear", "intercept_scaling": 100, "max_iter": 10**4}
    is_old = LogisticRegression().get_params().get("penalty") == "l2"
    options |= {"penalty": "l1"} if is_old else {"l1_ratio": 1}
    estimator = LogisticRegression(C=1 / (work.rows * work.strength), tol=PEER_TOLERANCE, **options)
    fit = estimator.fit(*work.data)
    return fit.coef_[0], fit.intercept_[0]


def sparse_logistic(work):
    from skglm import SparseLogisticRegression

    fit = SparseLogisticRegression(work.strength, tol=PEER_TOLERANCE).fit(*work.data)
    return np.ravel(fit.coef_), float(np.ravel(fit.intercept_)[0])


def huber_regressor(work):
    from sklearn.linear_model import HuberRegressor

    fit = HuberRegressor(epsilon=EPSILON, alpha=0, max_iter=10**4).fit(*work.data)
    return fit.coef_, fit.intercept_


def hinge_program(work, method):
    """The dual linear program, which has a row for each feature and not for each sample."""
    X, y = work.data
    signed = sp.csr_array(X.T * y)
    limits = np.full(2 * work.columns, work.rows * work.strength)
    found = linprog(
        -np.ones(work.rows), sp.vstack([signed, -signed]), limits, [y], [0], (0, 1), method
    )
    plus, minus = -found.ineqlin.marginals.reshape(2, -1)
    return plus - minus, -found.eqlin.marginals[0]


def conic(work, solver):
    """The problem as someone who knows CVXPY well would write it."""
    X, y = work.data
    coef, intercept, r = cp.Variable(work.columns), cp.Variable(), cp.Variable(work.rows)
    constraints = [r == y - X @ coef - intercept]
    loss = {
        "quantile": (cp.norm1(r) / 2 + (TAU - 0.5) * cp.sum(r)) / work.rows,
        "l2": cp.norm2(r),
        "squared": cp.sum_squares(r) / (2 * work.rows),
    }[work.loss]
    match work.penalty:
        case "l1":
            norm = cp.norm1(coef)
        case "group":
            norm = cp.sum(cp.norm(cp.reshape(coef, (-1, GROUP), order="C"), axis=1))
        case "owl":
            norm = cp.dotsort(cp.abs(coef), work.ranks)
        case "cardinality":
            norm = cp.sum_largest(cp.abs(coef), K)
        case "ksupport":
            norm, a, b = cp.Variable(), cp.Variable(work.columns), cp.Variable(work.columns)
            constraints += [cp.SOC(a + b, cp.vstack([2 * coef, a - b]), axis=0), a <= norm]
            constraints += [cp.sum(a) <= K * norm, cp.sum(b) <= norm]
    options = (
        {"max_threads": 1}
        if solver == "CLARABEL"
        else dict.fromkeys(["eps_abs", "eps_rel"], PEER_TOLERANCE)
    )
    cp.Problem(cp.Minimize(loss + work.strength * norm), constraints).solve(solver, **options)
    return coef.value, float(intercept.value)


def quantreg(work):
    """rq.fit.lasso minimizes Σρ + (λ/2)‖coef‖₁. Starting R and passing the data are not timed."""
    X, y = work.data
    strengths = f"c(0, rep({2 * work.rows * float(work.strength)!r}, {work.columns}))"
    call = (
        f"rq.fit.lasso(X, y, {TAU}, {strengths})" if work.strength else f"rq.fit.pfn(X, y, {TAU})"
    )
    X = np.c_[np.ones(len(y)), X.toarray() if sp.issparse(X) else X]
    with session("quantreg", X=X, y=y) as timed:
        timed("rq.fit.lasso(X[1:50, 1:2], y[1:50], lambda = c(0, 1))$coefficients", 0)
        seconds, found = timed(f"{call}$coefficients", 0)
    return found[1:], found[0], seconds


def peers(work):
    """Every peer that can solve the workload, with the likeliest winners first."""
    found = {}
    if (work.loss, work.penalty) == ("quantile", "l1"):
        found["scikit-learn (highs-ipm)"] = partial(quantile_regressor, solver="highs-ipm")
        found["scikit-learn (highs)"] = partial(quantile_regressor, solver="highs")
        # Its lasso takes dense matrices only.
        if not sp.issparse(work.data[0]) and has("quantreg"):
            found["R quantreg"] = quantreg
        if work.rows > work.columns:
            found = dict(reversed(found.items()))
    specialists = {
        ("l2", "l1"): {"skglm": sqrt_lasso},
        ("squared", "l1"): {"scikit-learn": lasso},
        ("squared", "owl"): {"sortedl1": slope},
        ("logistic", "l1"): {"skglm": sparse_logistic, "liblinear": liblinear},
        ("huber", "l1"): {"scikit-learn": huber_regressor},
        ("hinge", "l1"): {
            f"HiGHS ({method})": partial(hinge_program, method=f"highs-{method}")
            for method in ("ipm", "ds")
        },
    }
    found |= specialists.get((work.loss, work.penalty), {})
    if work.loss not in ("quantile", "l2"):
        return found
    return found | {name: partial(conic, solver=name.upper()) for name in ("Clarabel", "SCS")}
