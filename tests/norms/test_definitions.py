"""Each norm against its definition in plain CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx

import robustreg as rr
from tests import reference

VECTORS = np.array([[1.3, -0.2, 2.5, -0.9], [1.0, -1.0, 0.0, 1.0]])


@pytest.fixture(params=reference.NORMS)
def case(request):
    return reference.NORMS[request.param]


def test_value_and_form_match_the_definition(case):
    norm, ball = case
    for x in VECTORS:
        expected = reference.norm_value(ball, x)
        assert norm(x) == approx(expected, rel=1e-7)
    variable = cp.Variable(reference.M)
    expression, constraints = norm.to_cvxpy(variable)
    assert reference.least(expression, [*constraints, variable == x]) == approx(expected, rel=1e-6)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_value_does_not_depend_on_units(case, unit):
    norm, _ = case
    assert norm(unit * VECTORS[0]) / unit == approx(norm(VECTORS[0]), rel=1e-9)


def test_dual_and_atom_match_the_definition(case):
    norm, ball = case
    g = VECTORS[0] - norm.prox(VECTORS[0], 0.3)  # It has no part along a free direction.
    g = np.where(np.abs(g) < 1e-6, 0, g)
    a = cp.Variable(reference.M)
    expected = -reference.least(-g @ a, ball(a, 1))
    assert norm.dual()(g) == approx(expected, rel=1e-6)
    assert g @ norm.atom(g) == approx(expected, rel=1e-6)
    assert norm(norm.atom(g)) == approx(1, rel=1e-6)


@pytest.mark.parametrize("step", [0.3, 30])
def test_prox_matches_the_definition(case, step):
    (norm, ball), v = case, VECTORS[0]
    x, t = cp.Variable(reference.M), cp.Variable()
    best = reference.least(step * t + cp.sum_squares(x - v) / 2, ball(x, t))
    found = norm.prox(v, step)
    assert step * norm(found) + np.sum((found - v) ** 2) / 2 == approx(best, rel=1e-7)


def test_is_absolute_tells_the_truth(case):
    norm, _ = case
    values = [norm(signs * VECTORS[0]) for signs in reference.sign_patterns(reference.M)[:8]]
    assert norm.is_absolute == (np.ptp(values) < 1e-7)


def test_zero_is_handled(case):
    norm, zero = case[0], np.zeros(reference.M)
    assert norm(zero) == norm.dual()(zero) == 0
    assert not norm.prox(zero).any() and not norm.atom(zero).any()


def test_the_dual_is_infinite_along_a_free_direction():
    assert rr.L1([1, 0]).dual()([1, 1]) == np.inf
    assert rr.CustomNorm(reference.variation).dual()([1, 0, 0]) == np.inf
    assert rr.CustomNorm(reference.variation).dual()([1, 0, -1]) == approx(1)
    with pytest.raises(rr.SpecificationError, match="no maximum"):
        rr.L1([1, 0]).atom([1, 1])


def test_atomic_is_infinite_outside_the_span():
    norm = rr.Atomic([[1, 1, 0], [0, 1, 1]])
    assert norm([1, 0, -1]) == approx(2)
    assert norm([1, 0, 0]) == np.inf
    assert norm.dual()([1, -1, 1]) == 0
    assert np.isfinite(norm(norm.prox([3, 1, 2], 0.1)))
    assert np.isfinite(norm(norm.prox([3, 1, 2], 100)))


@pytest.mark.parametrize("p", [1.001, np.pi, 500])
def test_lp_is_not_rounded_to_a_fraction(p):
    x = cp.Variable(reference.M)
    expression, _ = rr.Lp(p).to_cvxpy(x)
    assert reference.least(expression, [x == VECTORS[0]]) == approx(np.linalg.norm(VECTORS[0], p))
    assert rr.Lp(p)(VECTORS[0]) == approx(np.linalg.norm(VECTORS[0], p))


def test_named_owl_weights():
    # Normal quantiles at 0.975 and 0.95, from any table.
    assert rr.OWL.slope(2, 0.1).weights == approx([1.959964, 1.644854])
    x = np.array([3.0, -1.0, 2.0])
    assert rr.OWL.oscar(3, 0.5)(x) == approx(6 + 0.5 * (3 + 3 + 2))  # ℓ1 + slope·Σ pairwise max


@pytest.mark.parametrize(
    "form, complaint",
    [
        (cp.sum_squares, "100"),
        (lambda x: cp.norm1(x) + 1, r"R\(0\)"),
        (lambda x: cp.sum(cp.pos(x)), r"R\(-x\)"),
        (lambda x: cp.sum(cp.huber(x)), "100"),
        (lambda x: -cp.norm1(x), "not convex"),
        (cp.abs, "scalar"),
        (lambda x: 1 / 0, "ZeroDivisionError"),
        (lambda x: cp.Parameter(nonneg=True, value=1) * cp.norm1(x), "Parameter"),
    ],
)
def test_a_function_that_is_not_a_norm_is_refused(form, complaint):
    with pytest.raises(rr.SpecificationError, match=complaint):
        rr.CustomNorm(form)([1, 2, 3])


@pytest.mark.parametrize(
    "form",
    [
        reference.fused,
        lambda x: cp.norm1(x) + cp.abs(x[0] + x[2]),
        lambda x: 1e-9 * reference.fused(x),
    ],
)
def test_a_false_claim_to_be_absolute_is_refused(form):
    with pytest.raises(rr.SpecificationError, match="absolute"):
        rr.CustomNorm(form, absolute=True)([1, 2, 3])
