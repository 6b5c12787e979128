"""The two situations that a solution's summary must point out."""

import re

import numpy as np
import pytest
from pytest import approx

import robustreg as rr

RNG = np.random.default_rng(0)
X = RNG.normal(size=(20, 60))
Y = X[:, 0] + 0.1 * RNG.normal(size=20)


def test_a_set_that_zeroes_everything_is_reported_with_its_excess():
    noise = rr.sizing.feature_wise(20, std=0.5, n_features=60)
    centred = Y - Y.mean()
    excess = noise.radii[0] / np.abs(centred @ X / np.linalg.norm(centred)).max()
    problem = rr.Problem(X, Y, uncertainty=noise)
    assert problem.critical_scale() == approx(1 / excess)
    note = " ".join(problem.solve().summary().split())
    assert "critical scale" in note
    assert any(float(n) == approx(excess, rel=0.01) for n in re.findall(r"\d+\.?\d*", note))
    smaller = problem.replace(uncertainty=noise / (1.05 * excess)).solve()
    assert smaller.coef.any() and "critical scale" not in smaller.summary()


@pytest.mark.parametrize(("strength", "is_saturated"), [(1e-4, True), (0.15, False)])
def test_a_fit_through_every_row_ignores_tau_and_says_so(strength, is_saturated):
    low, high = (
        rr.Problem(X, Y, loss=rr.Quantile(tau), penalty=strength * rr.L1()).solve()
        for tau in (0.3, 0.7)
    )
    assert (low.n_interpolated == 20) == is_saturated
    assert np.allclose(low.predict(X), high.predict(X), atol=1e-5) == is_saturated
    assert ("τ" in low.summary()) == is_saturated
