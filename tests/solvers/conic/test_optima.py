"""The conic route against the same problems written out in plain CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx

import robustreg as rr
from robustreg.solvers._certificate import certify
from robustreg.solvers._lower_bound import Multipliers
from tests import reference

N = 15
X, y = reference.data(N)
LOSSES = [
    (rr.L2(), cp.norm2),
    (rr.Quantile(0.3), lambda r: cp.sum(cp.maximum(0.3 * r, -0.7 * r)) / N),
    (rr.SquaredError(), lambda r: cp.sum_squares(r) / (2 * N)),
    (rr.Linf(), cp.norm_inf),
    (rr.Lp(1.5), lambda r: cp.pnorm(r, 1.5)),
]


def unknowns():
    coef = cp.Variable(reference.M)
    return coef, y - X @ coef - cp.Variable()


@pytest.mark.parametrize("at, name", list(enumerate(reference.NORMS)))
def test_every_penalty_reaches_the_optimum(at, name):
    (loss, plain), (norm, ball) = LOSSES[at % len(LOSSES)], reference.NORMS[name]
    (coef, r), size = unknowns(), cp.Variable()
    best = reference.least(plain(r) + 0.1 * size, ball(coef, size))
    solution = rr.Problem(X, y, loss=loss, penalty=0.1 * norm).solve("clarabel")
    assert solution.objective == approx(best, rel=1e-7) and solution.gap <= 1e-8


@pytest.mark.parametrize("solver", ["clarabel", "scs", "highs"])
def test_solvers_agree_and_give_exact_zeros(solver):
    problem = rr.Problem(X, y, loss=rr.Quantile(0.3), penalty=0.15 * rr.L1(), bounds=(-0.4, None))
    coef, r = unknowns()
    best = reference.least(LOSSES[1][1](r) + 0.15 * cp.norm1(coef), [coef >= -0.4])
    solution = problem.solve(solver)
    assert solution.solver == solver and solution.objective == approx(best, rel=1e-7)
    assert list(solution.support) == list(np.flatnonzero(np.abs(coef.value) > 1e-6))
    assert solution.coef[1] == -0.4 and len(solution.support) < reference.M


CONSTRAINTS = {
    "sum": lambda coef, unit: [cp.sum(coef) == unit],
    "square": lambda coef, unit: [cp.sum_squares(coef) <= unit**2],
    "ordered": lambda coef, unit: [cp.diff(coef) >= 0],
    "far from zero": lambda coef, unit: [coef[0] >= 1e3 * unit],
    "in odd units": lambda coef, unit: [1e8 * coef[0] + 1e8 * coef[1] >= 1e7 * unit],
    "exponential": lambda coef, unit: [cp.log_sum_exp(coef / unit) <= 1],
}


@pytest.mark.parametrize("name", CONSTRAINTS)
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_constraints_hold_in_any_units(name, unit):
    coef, r = unknowns()
    plain = CONSTRAINTS[name](coef, 1)
    best = reference.least(cp.norm2(r) + cp.norm1(coef), plain)
    solution = rr.Problem(
        X, unit * y, uncertainty=rr.FeatureWise(1), constraints=lambda c: CONSTRAINTS[name](c, unit)
    ).solve()
    assert solution.gap <= 1e-8 and solution.objective / unit == approx(best, rel=1e-7)
    assert solution.coef / unit == approx(coef.value, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_constraints_hold_when_only_the_penalty_is_at_stake(unit):
    # With one row the intercept fits exactly, so the cheapest coefficient takes the whole sum.
    problem = rr.Problem(
        X[:1] / unit,
        y[:1],
        penalty=rr.L1(reference.W / unit),
        constraints=lambda c: [cp.sum(c) == unit],
    )
    assert problem.solve().coef / unit == approx([1, 0, 0, 0], abs=1e-8)


@pytest.mark.parametrize("strength", [1e-9, 0.5])
def test_coefficients_stay_where_the_norm_is_finite(strength):
    atoms = np.array([[1.0, 1, 0, 0], [0, 1, -1, 1]])
    amounts = cp.Variable(2)
    r = y - X @ (amounts @ atoms) - cp.Variable()
    best = reference.least(cp.norm2(r) + strength * cp.norm1(amounts), [amounts[0] >= 0.2])
    bounds = ([0.2, None, None, None], None)
    problem = rr.Problem(X, y, penalty=strength * rr.Atomic(atoms), bounds=bounds)
    assert problem.solve().objective == approx(best, rel=1e-7)


@pytest.mark.parametrize("scale", [1e-9, 1])
def test_a_feature_whose_error_is_unlimited_is_dropped(scale):
    region = scale * rr.Polytope([[0, 1, 1, 1]], [0.5])
    solution = rr.Problem(X, y, uncertainty=region).solve()
    without = rr.Problem(X[:, 1:], y, penalty=scale * 0.5 * rr.Linf()).solve("clarabel")
    assert solution.coef[0] == 0 and solution.objective == approx(without.objective)


@pytest.mark.parametrize(
    "arguments",
    [
        {"uncertainty": rr.FeatureWise(reference.GAPPED) + rr.ResponseNoise(1)},
        {"uncertainty": rr.RowWise(0.2), "bounds": (0.1, 0.5)},
        {"uncertainty": rr.EntryWise(0.1, 0.1), "loss": rr.Quantile(0.8)},
        {"uncertainty": rr.FeatureWise(1), "loss": rr.Quantile(0.2), "fit_intercept": False},
        {"uncertainty": rr.RowWise(0.2), "loss": rr.SquaredError(), "penalty": 0.1 * rr.L1()},
        {"penalty": rr.CustomNorm(reference.variation), "sample_weight": np.linspace(0, 2, N)},
    ],
)
def test_no_dual_vector_proves_more_than_the_optimum(arguments):
    problem, rng = rr.Problem(X, y, **arguments), np.random.default_rng(0)
    lowered, solution = problem.compile().to_cvxpy(), problem.solve("clarabel")
    best, model = reference.least(lowered.objective, lowered.constraints), problem._model
    point = model.point(solution.coef, solution.intercept)
    u = model.layout.keep(solution.dual) / (N if isinstance(problem.loss, rr.Quantile) else 1)
    bounds = []
    for noise in np.geomspace(1e-4, 10, 30):
        guess = u * (1 + noise * rng.normal()) + noise * np.abs(u).max() * rng.normal(size=len(u))
        bounds.append(certify(model, point, Multipliers(guess), "", 1e-8).bound)
    assert 0.5 * best < max(bounds) <= best * (1 + 1e-8)


@pytest.mark.parametrize("signal", [1e4, 1e7, 1e9])
def test_a_strong_feature_does_not_hide_the_others_under_constraints(signal):
    def fit(response):
        return rr.Problem(
            X, response, loss=rr.SquaredError(), constraints=lambda coef: [coef[1] + coef[2] == 1]
        ).solve()

    strong, plain = fit(y + signal * X[:, 0]), fit(y)
    assert strong.objective == approx(plain.objective, rel=1e-5)
    assert strong.coef[1:] == approx(plain.coef[1:], abs=1e-4)


@pytest.mark.parametrize("loss", [rr.L2(), rr.Quantile(0.3)], ids=repr)
def test_clarabel_finds_the_same_exact_zeros_as_the_native_solver(loss):
    A, b = reference.data(61, 25)
    problem = rr.Problem(A, b, loss=loss, penalty=rr.L1())
    conic, native = (problem.path(n_scales=12, solver=name) for name in ("clarabel", "native"))
    assert np.array_equal(conic.coefs != 0, native.coefs != 0)


@pytest.mark.parametrize("loss", [rr.L2(), rr.SquaredError()], ids=repr)
def test_a_huge_constant_does_not_hide_the_coefficients(loss):
    rows = rr.Problem(X, y, loss=loss, uncertainty=rr.RowWise(0.01))
    swamped = rows.replace(uncertainty=rr.RowWise(0.01) + rr.ResponseNoise(1e12))
    assert swamped.solve().coef == approx(rows.solve().coef, abs=1e-4)
