"""Losses that a user gives by their CVXPY form alone."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx
from scipy.special import entr

import robustreg as rr
from robustreg.losses._scalar import ScalarFunction
from tests import reference

X, y = reference.data(30)
LABELS = np.where(y + np.resize([2, -2, 0], 30) > np.median(y), "yes", "no")


class Power(rr.Loss):
    def __init__(self, p):
        self.p = p

    def to_cvxpy(self, r):
        return cp.abs(r) ** self.p


@pytest.mark.parametrize(
    "form, slopes, conjugate",
    [
        (cp.square, np.array([-3e9, -1, 0, 1e-9, 7]), lambda s: s**2 / 4),
        (
            lambda t: cp.pos(cp.abs(t) - 1e-6),
            np.linspace(-0.999, 0.999, 5),
            lambda s: 1e-6 * abs(s),
        ),
        (lambda t: cp.abs(t - 1e5) + 2, np.array([-0.5, 0, 0.9]), lambda s: 1e5 * s - 2),
        (cp.logistic, np.array([0, 1e-9, 0.3, 1 - 1e-9]), lambda s: -entr(s) - entr(1 - s)),
        (cp.exp, np.array([0, 1e-3, 1, 1e4]), lambda s: -entr(s) - s),
    ],
)
def test_the_conjugate_is_found_from_values_alone(form, slopes, conjugate):
    found = ScalarFunction(form, "form").conjugates(slopes)
    assert found == approx(conjugate(slopes), rel=1e-6 if form is cp.logistic else 1e-12, abs=1e-20)


@pytest.mark.parametrize(
    "noise",
    [None, rr.FeatureWise(1.5, rr.L1()) + rr.EntryWise(0.05, 0.02)],
    ids=["no set", "box and ℓ1"],
)
@pytest.mark.parametrize(
    "built_in",
    [rr.Quantile(0.8), rr.SquaredError(), rr.EpsilonInsensitive(0.3), rr.Hinge(), rr.Logistic()],
    ids=repr,
)
def test_a_form_alone_gives_the_fit_of_the_built_in_loss(built_in, noise):
    own = rr.CustomLoss(built_in.to_cvxpy, margin=built_in.margin)
    options = {"uncertainty": noise, "penalty": 0.01 * rr.L1(), "allow_bound": True}
    problem = rr.Problem(X, LABELS if own.margin else y, loss=own, **options)
    solution, expected = problem.solve(), problem.replace(loss=built_in).solve()
    assert solution.exact and solution.gap <= 1e-8
    assert solution.worst_case().loss + options["penalty"](solution.coef) == approx(
        solution.objective
    )
    assert solution.objective == approx(expected.objective, rel=2e-8) or not expected.exact
    assert solution.objective <= expected.objective * (1 + 2e-8)


@pytest.mark.parametrize("units", [1e-6, 1e6])
@pytest.mark.parametrize(
    "form",
    [
        lambda r, unit: cp.abs(r) ** 1.5,
        lambda r, unit: cp.huber(r, unit),
        lambda r, unit: cp.square(cp.pos(cp.abs(r) - unit / 4)),
    ],
    ids=["power", "huber", "squared tube"],
)
def test_a_form_gives_the_same_fit_in_any_units(form, units):
    def fit(unit):
        loss = rr.CustomLoss(lambda r: form(r, unit))
        return rr.Problem(X, unit * y, loss=loss, uncertainty=rr.RowWise(0.05)).solve()

    scaled = fit(units)
    assert scaled.gap <= 1e-8 and scaled.coef / units == approx(fit(1).coef, abs=1e-3)


def test_a_worst_loss_that_overflows_is_infinite():
    loss = rr.CustomLoss(lambda r: cp.exp(r) - r - 1)
    problem = rr.Problem([[1], [2], [4]], [1, 3, 2], loss=loss, uncertainty=rr.EntryWise(0.1))
    assert problem.objective([-1000], 0) == np.inf


def test_a_subclass_is_a_value():
    assert pickle.loads(pickle.dumps(Power(3))) == Power(3) != Power(2)
    assert repr(Power(3)) == "Power(3)" and "Power(3)" in str(rr.compile(loss=Power(3)))


def test_a_subclass_that_changes_the_form_is_not_solved_as_its_parent():
    class Squared(rr.Quantile):
        def to_cvxpy(self, r):
            return cp.square(r) / 2

    class Renamed(rr.Quantile):
        pass

    least_squares = rr.Problem(X, y, loss=rr.SquaredError()).solve().objective
    assert rr.Problem(X, y, loss=Squared(0.3)).solve().objective == approx(least_squares)
    assert Squared(0.3)([2]) == 2
    assert rr.Problem(X, y, loss=Renamed(0.3)).solve().solver == "native"


@pytest.mark.parametrize(
    "form, complaint",
    [
        (cp.sum_squares, "not elementwise"),
        (lambda r: cp.abs(r - cp.mean(r)), "not elementwise"),
        (lambda r: cp.abs(cp.cumsum(r)), "not elementwise"),
        (lambda r: cp.multiply(np.arange(r.size), cp.abs(r)), "not elementwise"),
        (lambda r: cp.multiply(np.ones(30), cp.abs(r)), "any length"),
        (lambda r: cp.abs(r - cp.Variable()), "no other variable"),
        (lambda r: cp.sqrt(cp.abs(r)), "not convex"),
        (lambda r: r**3, "not defined for every number"),
        (lambda r: cp.square(r) - 1, "negative"),
        (lambda r: cp.exp(r) - 2 * r - 0.62, "negative"),
        (lambda r: r, "negative"),
        (lambda r: 0 * r + 1, "constant"),
        (lambda r: 1.0, "CVXPY expression"),
        (np.abs, "CVXPY"),
    ],
)
def test_an_unusable_form_is_refused(form, complaint):
    with pytest.raises(rr.SpecificationError, match=f"CustomLoss: form .*{complaint}"):
        rr.Problem(X, y, loss=rr.CustomLoss(form))


def test_a_loss_with_no_form_is_refused():
    with pytest.raises(rr.SpecificationError, match="write to_cvxpy"):
        rr.Problem(X, y, loss=type("Empty", (rr.Loss,), {})())
