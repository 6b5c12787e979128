"""What the native solver asks of a norm, against finite differences and the norm's own value."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import robustreg as rr
from robustreg._data.axis import Axis

SIZE = 9
WEIGHTS = np.r_[0, np.linspace(0.5, 2, SIZE - 1)]
GROUPS = rr.GroupL2([[0, 4, 5], [1], [8, 2], [3, 6]], [1, 2, 0.5, 0])
OWL = rr.OWL.oscar(SIZE, 0.3)
ELLIPSOID = rr.L2().of(np.cos(np.outer([1, 2, 3], np.arange(SIZE))))
DIAGONAL = rr.L2().of(np.diag(WEIGHTS[::-1]))
NORMS = [
    rr.L1(),
    rr.L1(WEIGHTS),
    rr.L2(),
    rr.Linf(),
    GROUPS,
    OWL,
    rr.TopK(2.5, WEIGHTS),
    rr.TopK(4),
    rr.KSupport(1),
    rr.KSupport(3),
    rr.KSupport(SIZE),
    0.5 * rr.KSupport(4),
    rr.KSupport(2).on([7, 1, 4, 2]),
    rr.L1(WEIGHTS) + rr.L2(),
    rr.L1(WEIGHTS) + GROUPS + 0.3 * rr.L2(),
    rr.L1(WEIGHTS) + 0.2 * OWL,
    rr.L1(WEIGHTS) + rr.KSupport(3) + rr.L2(),
    rr.L1().on([1, 2]) + rr.TopK(3, WEIGHTS),
    ELLIPSOID,
    DIAGONAL,
    rr.L1(WEIGHTS) + DIAGONAL,
    0.5 * rr.L1() + GROUPS + DIAGONAL + 0.1 * rr.L2(),
    rr.L1(WEIGHTS) + ELLIPSOID,
    GROUPS + 4 * ELLIPSOID + 0.3 * rr.L2(),
    0.3 * rr.L1() + 0.2 * rr.Mahalanobis(np.eye(SIZE) + 1),
]
each_norm = pytest.mark.parametrize("norm", [n._bind(Axis(SIZE)) for n in NORMS], ids=repr)
seeds = st.integers(0, 10**6)


def jacobian(factor):
    rows = factor.mix(np.eye(SIZE))
    return rows @ rows.T


@each_norm
def test_the_factor_gives_the_jacobian_of_the_prox(norm):
    rng = np.random.default_rng(0)
    for step in np.geomspace(0.02, 5, 12):
        v = 2 * rng.normal(size=SIZE)
        slopes = [
            (norm._prox(v + nudge, step) - norm._prox(v - nudge, step)) / 2e-6
            for nudge in 1e-6 * np.eye(SIZE)
        ]
        assert jacobian(norm._prox_factor(v, step)[1]) == approx(np.array(slopes), abs=1e-6)


@each_norm
@given(seed=seeds, step=st.sampled_from([0.25, 0.5, 1.0, 3.0]))
def test_the_prox_is_optimal_with_ties_and_zeros(norm, seed, step):
    v = np.random.default_rng(seed).integers(-3, 4, SIZE).astype(float)
    x, factor = norm._prox_factor(v, step)
    g = (v - x) / step
    assert g @ x == approx(norm._value(x), abs=1e-10)
    assert g @ norm._atom(g) <= 1 + 1e-10
    # Beside a term ‖Fx‖₂ the dual value is a bound from above, which can be high by 4e-10.
    assert norm._dual_value(g) <= 1 + 1e-9
    assert np.linalg.eigvalsh(jacobian(factor)).max() <= 1 + 1e-10


@each_norm
def test_restricting_and_rescaling_keep_the_value(norm):
    rng = np.random.default_rng(0)
    for count in range(1, SIZE + 1):
        x, chosen = rng.normal(size=SIZE), np.sort(rng.choice(SIZE, count, replace=False))
        padded = x * np.isin(np.arange(SIZE), chosen)
        assert norm._restrict(chosen, SIZE)._value(x[chosen]) == approx(norm._value(padded))
        units = norm._units(np.exp(3 * rng.normal(size=SIZE)))
        assert norm._rescale(units)._value(x * units) == approx(norm._value(x))


def test_a_lifted_norm_bounds_the_original_from_above():
    norm = (2 * rr.LatentGroupL2([[0, 1], [1, 2]]).on([3, 0, 1]))._bind(Axis(4))
    features, lifted = norm._lift(4)
    parts = np.array([3.0, 4, 0, 0, 7])  # The best split of (4, 0, 7, 3) uses the first group.
    assert lifted._value(parts) == approx(norm._value(np.bincount(features, parts))) == 10
    parts = np.array([3.0, 1, 3, 0, 7])
    assert lifted._value(parts) > norm._value(np.bincount(features, parts))
