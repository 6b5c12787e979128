"""Expectiles in blocks that a few rows hold, with small samples."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import robustreg as rr
from tests.passes import passes_of_a_right_fit, scaled_down

small_scale = scaled_down(600, 300)


@settings(max_examples=10)
@given(st.integers(0, 1000), st.sampled_from([1e-6, 0.9999, 0.999999]), st.booleans())
def test_an_extreme_expectile_takes_few_passes(seed, tau, is_weighted):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(10_000, 8))
    weights = rng.lognormal(size=len(X)) if is_weighted else None
    y, loss = X[:, 0] + rng.standard_t(3, len(X)), rr.Expectile(tau)
    assert passes_of_a_right_fit(X, y, loss=loss, sample_weight=weights) <= 12


@pytest.mark.parametrize(
    "declared",
    [
        {},
        {"penalty": 1e-6 * rr.L1()},
        {"bounds": (0, None)},
        {"constraints": lambda b: [b[0] <= 0]},
    ],
    ids=list,
)
def test_an_extreme_expectile_with_rare_levels(declared):
    rng = np.random.default_rng(1)
    X = np.c_[rng.normal(size=(10_000, 3)), rng.random((10_000, 7)) < 4e-4]
    y = X[:, 0] + rng.standard_t(2, len(X)) * np.where(X[:, 3:].any(axis=1), 100, 1)
    assert passes_of_a_right_fit(X, y, loss=rr.Expectile(0.999999), **declared) <= 12
