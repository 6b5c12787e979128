import cvxpy as cp
import pytest

import robustreg as rr

LOSSES = [
    rr.Quantile(0.3),
    rr.SquaredError(),
    rr.Huber(),
    rr.Expectile(0.8),
    rr.EpsilonInsensitive(0.4),
    rr.Hinge(),
    rr.Logistic(),
    rr.CustomLoss(lambda r: cp.abs(r) ** 1.5),
    rr.CustomLoss(lambda r: cp.logistic(2 * r) - r),
    rr.CustomLoss(lambda r: cp.pos(r) ** 1.5 + cp.neg(r) + 1),
    rr.CustomLoss(lambda m: cp.exp(-m), margin=True),
]


@pytest.mark.parametrize("loss", LOSSES)
def test_a_sound_loss_passes(loss):
    rr.testing.check_loss(loss)


def test_a_value_that_departs_from_the_form_fails():
    class Doubled(rr.Quantile):
        def __call__(self, residuals, sample_weight=None):
            return 2 * super().__call__(residuals, sample_weight)

    with pytest.raises(AssertionError, match="the mean of its CVXPY form"):
        rr.testing.check_loss(Doubled(0.5))


def test_a_form_that_is_refused_fails():
    with pytest.raises(AssertionError, match="not convex"):
        rr.testing.check_loss(rr.CustomLoss(lambda r: cp.minimum(cp.abs(r), 1)))
