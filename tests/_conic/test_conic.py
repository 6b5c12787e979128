import cvxpy as cp
import pytest

from robustreg._conic import conic


@pytest.mark.parametrize("value", [2.0, [2.0], [[2.0]]], ids=str)
def test_a_constant_of_any_scalar_shape_is_its_own_minimum(value):
    assert conic.minimum(cp.Constant(value), [], "a constant") == 2
