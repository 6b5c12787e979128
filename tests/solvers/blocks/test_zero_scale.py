"""Huber's loss at a scale of zero, where the rows of high leverage have dual entries at a bound."""

import numpy as np
import pytest

import robustreg as rr
from tests.passes import least_rows, passes_of_a_right_fit

smallest = least_rows()


def passes_of_an_exact_fit(seed):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(size=(6000, 3))
    y = X[:, 0] + X[:, 1] + 1e-12 * rng.normal(size=len(X))
    return passes_of_a_right_fit(X, y, loss=rr.Huber(), penalty=0.45 * rr.L1(X.std(axis=0)))


@pytest.mark.parametrize("seed", [2, 21])
def test_the_dual_vector_settles_at_a_negligible_scale(seed):
    assert passes_of_an_exact_fit(seed) <= 12


@pytest.mark.parametrize("seed", [11, 18])
def test_a_fit_goes_on_while_its_bound_climbs_towards_the_one_that_it_was_handed(seed):
    """These are among the slow kinds that the manual lists."""
    assert passes_of_an_exact_fit(seed) <= 15
