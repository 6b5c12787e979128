import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn.metrics import mean_pinball_loss, mean_squared_error

import robustreg as rr

rows = st.lists(st.tuples(st.floats(-1e6, 1e6), st.floats(0.01, 9)), min_size=1, max_size=8)


@given(rows=rows, tau=st.floats(0.001, 0.999))
def test_the_losses_are_those_of_scikit_learn(rows, tau):
    r, weights = np.array(rows).T
    for w in (None, weights):
        pinball = mean_pinball_loss(r, 0 * r, alpha=tau, sample_weight=w)
        assert rr.Quantile(tau)(r, w) == approx(pinball)
        assert rr.SquaredError()(r, w) == approx(mean_squared_error(r, 0 * r, sample_weight=w) / 2)


@pytest.mark.parametrize("loss", [rr.Quantile(0.25), rr.SquaredError()], ids=repr)
def test_a_loss_is_a_value(loss):
    for twin in (eval(repr(loss), vars(rr)), pickle.loads(pickle.dumps(loss))):
        assert twin == loss != rr.Quantile(0.5) and hash(twin) == hash(loss)


@pytest.mark.parametrize("tau", [0, 1, 50, np.nan, "0.5", True, [0.1, 0.9]])
def test_tau_must_be_one_probability(tau):
    with pytest.raises(rr.SpecificationError, match="tau"):
        rr.Quantile(tau)


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        ({"loss": "l2"}, "'l2'"),
        ({"loss": rr.SquaredError}, "Call it"),
        ({"loss": 0 * rr.L2()}, "proper norm"),
        ({"loss": rr.L1([1, 0, 1])}, "proper norm"),
        ({"loss": rr.Atomic([[1, 1, 1]])}, "proper norm"),
        ({"loss": rr.Linf(), "sample_weight": [1, 2, 1]}, "sample_weight"),
        ({"loss": rr.TopK(2), "sample_weight": [1, 2, 1]}, "sample_weight"),
    ],
)
def test_an_unusable_loss_is_refused(arguments, complaint):
    with pytest.raises(rr.SpecificationError, match=complaint):
        rr.Problem([[1], [2], [4]], [1, 2, 3], **arguments)
