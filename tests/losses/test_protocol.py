"""What a bound loss answers, against its own CVXPY form and against finite differences."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx

import robustreg as rr
from robustreg._data.data import Data
from robustreg.losses import loss_ops

LOSSES = [
    rr.Quantile(0.3),
    rr.SquaredError(),
    rr.Hinge(),
    rr.Logistic(),
    rr.EpsilonInsensitive(0.4),
    rr.Huber(),
    rr.Huber(0.8),
    rr.Expectile(0.8),
]
N = 9


@pytest.fixture(params=[None, np.linspace(0.2, 3, N)], ids=["unweighted", "weighted"])
def layout(request):
    data = Data.read(np.ones((N, 1)), np.ones(N), request.param)
    return replace(data.layout, labels=np.resize([1.0, -1, -1], N))


@pytest.fixture
def r():
    return np.random.default_rng(0).standard_t(2, N)


@pytest.mark.parametrize("declared", LOSSES, ids=repr)
def test_the_value_form_subgradient_and_conjugate_agree(declared, layout, r):
    loss = loss_ops.bind(declared, layout)
    form, constraints = loss.form(x := cp.Variable(N))
    least = cp.Problem(cp.Minimize(form), [x == r, *constraints]).solve("CLARABEL")
    u = loss.subgradient(r)
    assert loss.value(r) == approx(least, rel=1e-6)
    assert loss.shrinkage(u) == approx(1)
    assert loss.conjugate(u) == approx(u @ r - loss.value(r), abs=1e-10)
    for other in r + np.random.default_rng(1).normal(size=(20, N)):
        assert loss.value(other) >= loss.value(r) + u @ (other - r) - 1e-12
    assert loss.in_units(7.0).value(r) == approx(loss.value(7 * r) / 7**loss.degree)


@pytest.mark.parametrize("step", [0.01, 3, 1e4])
@pytest.mark.parametrize("declared", [d for d in LOSSES if loss_ops.bind(d).has_prox], ids=repr)
def test_the_prox_meets_its_optimality_condition_and_has_its_jacobian(declared, layout, r, step):
    loss = loss_ops.bind(declared, layout).in_units(2.0)
    found, diagonal, vector = loss.prox(r, step)
    u = (r - found) / step
    assert loss.value(found) + loss.conjugate(u) == approx(u @ found, abs=1e-9)
    assert np.abs(u).max() * (1 - loss.shrinkage(u)) < 1e-9
    moves = [loss.prox(r + d, step)[0] - loss.prox(r - d, step)[0] for d in 1e-6 * np.eye(N)]
    jacobian = np.diag(diagonal) + (0 if vector is None else np.outer(vector, vector))
    assert np.array(moves) / 2e-6 == approx(jacobian, abs=1e-5)


@pytest.mark.parametrize("declared", [d for d in LOSSES if loss_ops.bind(d).has_hessian], ids=repr)
def test_the_hessian_is_the_derivative_of_the_gradient(declared, layout, r):
    loss = loss_ops.bind(declared, layout).in_units(2.0)
    diagonal, vector = loss.hessian(r)
    moves = [loss.subgradient(r + d) - loss.subgradient(r - d) for d in 1e-6 * np.eye(N)]
    hessian = np.diag(diagonal) - (0 if vector is None else np.outer(vector, vector))
    assert np.array(moves) / 2e-6 == approx(hessian, abs=1e-7)


@pytest.mark.parametrize("declared", LOSSES, ids=repr)
def test_a_center_that_is_said_to_be_best_is(declared, layout, r):
    loss = loss_ops.bind(declared, layout)
    least = min(loss.value(r - c) for c in np.linspace(-3, 3, 301))
    assert not loss.knows_best_constant or loss.value(r - loss.center(r)) <= least + 1e-12
