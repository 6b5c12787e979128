"""Compensated products, judged by rational arithmetic."""

from fractions import Fraction

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from robustreg._data.compensated import compensated_product
from robustreg._data.design import design_of


@given(st.integers(0, 2**32), st.integers(2, 40), st.integers(-100, 100))
def test_terms_that_cancel_to_rounding_leave_their_exact_sum(seed, size, exponent):
    rng = np.random.default_rng(seed)
    row = rng.standard_normal(size) * 10 ** rng.uniform(exponent - 5, exponent + 5, size)
    x = rng.standard_normal(size)
    x[-1] = -(row[:-1] @ x[:-1]) / row[-1]
    exact = sum(Fraction(a) * Fraction(b) for a, b in zip(row, x, strict=True))
    assert abs(compensated_product(row[None], x)[0] - exact) <= 1e-27 * np.abs(row) @ np.abs(x)


def test_entries_that_were_rounded_gain_no_digits():
    X = np.c_[1000.1 + np.arange(200) / 200, np.r_[0.1, np.full(199, 1000.1)]][::-1]
    assert design_of(X, None, True).compensated() is None
    design = design_of(X, None, True, is_given=True)
    exact, rounded = design.compensated().magnitudes / design.magnitudes
    assert exact < rounded == 1
