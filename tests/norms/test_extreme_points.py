"""Norms whose dual ball has extreme points of one length."""

import numpy as np
import pytest

import robustreg as rr
from robustreg._data.axis import Axis
from robustreg.norms import norm_ops

GROUPS = rr.GroupL2([0, 0, 1, 1, 1])
KNOWN = [
    (rr.OWL([3, 2, 2, 1, 0]), 3, 44 ** (1 / 3)),
    (rr.L1([1, 2, 3, 4, 5]), np.inf, 5),
    (rr.TopK(3), 2, 3**0.5),
    (2 * rr.TopK(2.5), 1, 5),
    (rr.Linf(), 1.5, 1),
    (rr.Lp(3), 1.5, 1),
    (3 * GROUPS, 2, 3 * 2**0.5),
    (GROUPS.dual(), 2, 1),
    ((2 * rr.KSupport(2)).dual(), 2, 0.5),
]


@pytest.mark.parametrize("norm, p, length", KNOWN, ids=repr)
def test_an_extreme_subgradient_has_the_common_length_even_at_zeros_and_ties(norm, p, length):
    bound = norm_ops.bind(norm, Axis(5))
    assert norm_ops.extreme_length(bound, 5, p) == pytest.approx(length)
    for x in np.array([[0, 0, 0, 0, 0], [0, 0, 2, -2, 0], [1, -3, 2, 5, 4.0]]):
        g = norm_ops.extreme_subgradient(bound, x)
        assert (np.linalg.norm(g, p), g @ x, norm.dual()(g)) == pytest.approx((length, norm(x), 1))


@pytest.mark.parametrize(
    "norm, p",
    [(GROUPS, 1), (rr.TopK(2, [1, 2, 3, 4, 5]), 2), (rr.KSupport(2), 2), (rr.Lp(3), 2)],
    ids=repr,
)
def test_extreme_points_of_several_lengths_have_no_common_one(norm, p):
    assert norm_ops.extreme_length(norm_ops.bind(norm, Axis(5)), 5, p) is None
