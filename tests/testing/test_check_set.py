import cvxpy as cp
import numpy as np
import pytest

import robustreg as rr
from robustreg.testing import check_set

RADII = np.array([0.3, 0.0, 2.0])


class Spectral(rr.UncertaintySet):
    def __init__(self, ball=None):
        self.ball = ball

    def definition(self, delta, X):
        return [cp.sigma_max(delta) <= 0.5]

    def balls(self):
        return [self.ball] if self.ball else super().balls()


SETS = [
    rr.FeatureWise(RADII),
    rr.FeatureWise([1e-6, 1, 1e6], rr.L1(), per_sample=True),
    rr.NormCoupled(rr.Lp(3), 0.5, rr.Linf()),
    rr.NormCoupled(rr.L1([1, 0, 2]), 0.5, 2 * rr.TopK(2)),
    rr.Polytope([[1, 1, 0], [1, -1, 2]], [0.6, 0.5], rr.Lp(3)),
    rr.Cardinality(1.5, [0.3, 1, 2]),
    rr.ConvexCoupled(lambda z: [cp.sum_squares(z) <= 2, z[0] <= 0.1]),
    rr.RowWise([0.1, 0, 0.3, 0.4], rr.L1()),
    rr.RowWise(0.2, order=2),
    rr.EntryWise(RADII, 0.1),
    rr.ResponseNoise(0.5, per_sample=True),
    rr.FeatureWise(RADII) + rr.RowWise(0.1) + rr.ResponseNoise(1, rr.L1()),
    0.5 * (rr.FeatureWise(0.4) & rr.NormCoupled(rr.L1(), 0.7)),
    Spectral(),
    3 * Spectral(rr.Ball(rr.L2(), 0.5 * rr.L2())),
]


@pytest.mark.parametrize("region", SETS, ids=lambda region: repr(region)[:30])
def test_built_in_sets_and_their_algebra_keep_the_contract(region):
    check_set(region, (4, 3))


@pytest.mark.parametrize(
    "ball",
    [
        rr.Ball(rr.L2(), 0.4999 * rr.L2()),
        rr.Ball(rr.L2(), 0.5001 * rr.L2()),
        rr.Ball(rr.L2(), 0.5 * rr.L1()),
        rr.Ball(rr.Linf(), 0.5 * rr.L2()),
    ],
)
def test_a_wrong_ball_fails(ball):
    with pytest.raises(AssertionError, match="over its balls"):
        check_set(Spectral(ball), (4, 3))


@pytest.mark.parametrize("answer, message", [(True, "refuses"), (False, "accepts")])
def test_a_wrong_membership_test_fails(answer, message):
    class Careless(Spectral):
        def contains(self, delta, X=None, **more):
            return answer

    with pytest.raises(AssertionError, match=message):
        check_set(Careless(), (4, 3))


def test_an_empty_set_and_a_bad_shape_are_named():
    class Empty(rr.UncertaintySet):
        def definition(self, delta, X):
            return [delta >= 1, delta <= 0]

    with pytest.raises(AssertionError, match="empty"):
        check_set(Empty(), (2, 2))
    with pytest.raises(rr.SpecificationError, match="shape is 3"):
        check_set(rr.FeatureWise(1), 3)
