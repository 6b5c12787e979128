"""An infinite weight forces a zero, so the fit is that without the feature."""

import numpy as np
import pytest
from pytest import approx

import robustreg as rr
from robustreg.estimators import StructuredQuantileRegressor
from tests import reference

X, y = reference.data(40, 4)
KEPT = [0, 2, 3]
INF = np.inf
CASES = [
    (rr.L1([1, INF, 0, 2]), rr.L1([1, 0, 2])),
    (rr.L1([1, INF, 1, 2]) + rr.L2(), rr.L1([1, 1, 2]) + rr.L2()),
    (rr.GroupL2([0, 1, 2, 2], [1, INF, 2]), rr.GroupL2([0, 2, 2], [1, 2])),
    (
        rr.LatentGroupL2([[0, 2], [1, 2], [2, 3]], [1, INF, 2]),
        rr.LatentGroupL2([[0, 1], [1, 2]], [1, 2]),
    ),
    (rr.L1([1, INF]).on([0, 1]), rr.L1([1, 0, 0])),
]
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
each_case = pytest.mark.parametrize("norm, without", CASES, ids=repr)


@each_case
@pytest.mark.parametrize("solver", ["native", "clarabel"])
@pytest.mark.parametrize("loss, scale", [(rr.L2(), 0.5), (rr.Quantile(0.7), 0.02), (rr.L2(), 0)])
def test_the_fit_leaves_the_feature_out(norm, without, solver, loss, scale):
    solution = rr.Problem(X, y, loss=loss, penalty=scale * norm).solve(solver)
    expected = rr.Problem(X[:, KEPT], y, loss=loss, penalty=scale * without).solve()
    assert solution.status == "optimal" and solution.coef[1] == 0
    assert solution.objective == approx(expected.objective, rel=1e-7)


@each_case
@pytest.mark.parametrize("loss", [rr.L2(), rr.SquaredError(), rr.Quantile(0.7)], ids=repr)
def test_paths_start_at_the_critical_scale_of_the_other_features(norm, without, loss):
    path = rr.Problem(X, y, loss=loss, penalty=norm).path(n_scales=4)
    expected = rr.Problem(X[:, KEPT], y, loss=loss, penalty=without).path(n_scales=4)
    assert path.scales == approx(expected.scales, rel=1e-6)
    assert path.objectives == approx(expected.objectives, rel=1e-6)


@each_case
def test_it_meets_the_contract_of_a_norm(norm, without):
    assert norm([1, 1, 1, 1]) == INF and norm([1, 0, 2, 3]) == approx(without([1, 2, 3]))
    rr.testing.check_norm(norm, 4)


def test_the_adaptive_lasso_keeps_the_zeros_of_its_first_fit():
    with np.errstate(divide="ignore"):
        penalty = rr.L1(1 / np.abs([1.0, 0, 0.1, 0]))
    coef = StructuredQuantileRegressor(penalty=penalty).fit(X, y).coef_
    assert coef[0] != 0 and coef[1] == coef[3] == 0
