"""Sets as values: their algebra, names, equality and text."""

import pickle
import re

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import robustreg as rr
from tests import reference

NAMES = ["age", "bmi", "bp", "dose"]
X, y = reference.data(8)
FRAME, COEF = pd.DataFrame(X, columns=NAMES), np.array([1.3, -0.2, 2.5, -0.9])
SETS = [
    *(make() for make, _ in reference.COLUMN_SETS.values()),
    rr.FeatureWise({"age": 1, ...: 2}, rr.L1(), per_sample=True),
    rr.RowWise(0.1, rr.L1(), 2),
    rr.RowWise([1, 2]),
    rr.EntryWise(relative=0.02),
    rr.ResponseNoise(2, per_sample=True),
    rr.ResponseNoise(1) + (rr.FeatureWise(1) & rr.Cardinality(1, 2)),
    2 * (rr.FeatureWise(1) & rr.Cardinality(1, 2)),
    (2 * rr.Polytope([[1, 1]], [1])) & rr.FeatureWise(1),
    rr.Covariance([[2, 1], [1, 1]]),
    rr.Covariance(factor={"age": [1, 0], "bp": [2, 3]}, observed=True),
    rr.Offset(rr.FeatureWise(1) + rr.RowWise(2)),
    rr.Wasserstein(0.1, rr.L1(), 2),
    0 * rr.Wasserstein(0.1),
]


@pytest.mark.parametrize("region", SETS, ids=lambda region: type(region).__name__)
def test_a_set_is_a_value(region):
    for twin in (
        eval(repr(region), vars(rr) | vars(reference)),
        pickle.loads(pickle.dumps(region)),
    ):
        assert twin == region and hash(twin) == hash(region)
    assert not re.search(rb"robustreg\.(norms|sets|_base.arguments)", pickle.dumps(region))
    assert SETS.count(region) == 1
    assert region._repr_latex_().startswith("$")
    with pytest.raises(AttributeError, match="immutable"):
        setattr(region, next(iter(vars(region))), 1)


@pytest.mark.parametrize(
    "left, right",
    [
        (rr.FeatureWise([1, 2]).reach(), rr.L1([1, 2])),
        (rr.Cardinality(2, [1, 2]).reach(), rr.TopK(2, [1, 2])),
        (rr.NormCoupled(rr.L1(), 2).reach(), 2 * rr.Linf()),
        (rr.EntryWise(0.5).reach(), rr.L1(0.5)),
        ((rr.FeatureWise(1) + rr.NormCoupled(rr.L2(), 2)).reach(), rr.L1() + 2 * rr.L2()),
        (2 * rr.FeatureWise({"a": 1}), rr.FeatureWise({"a": 2})),
        (rr.EntryWise(1, 2) / 2, rr.EntryWise(0.5, 1)),
        (2 * rr.Covariance([[1]]), rr.Covariance([[4]])),
        (2 * rr.Offset(rr.RowWise(1)), rr.Offset(rr.RowWise(2))),
        (rr.Wasserstein(1, order=2) / 2, rr.Wasserstein(0.5, order=2)),
        (1 * rr.Polytope([[1]], [1]), rr.Polytope([[1]], [1])),
        (rr.RowWise(1) + rr.EntryWise(1), rr.EntryWise(1) + rr.RowWise(1)),
        (sum([rr.RowWise(1), rr.EntryWise(1)]), rr.RowWise(1) + rr.EntryWise(1)),
    ],
    ids=repr,
)
def test_equal_things_compare_equal(left, right):
    assert left == right and hash(left) == hash(right)


@pytest.mark.parametrize(
    "named, placed",
    [
        (rr.FeatureWise({"bp": 2, ...: 1}), rr.FeatureWise([1, 1, 2, 1])),
        (rr.Cardinality(1, pd.Series([4, 3, 2, 1], NAMES[::-1])), rr.Cardinality(1, [1, 2, 3, 4])),
        (rr.NormCoupled(rr.L1({"bp": 2, ...: 1}), 1), rr.NormCoupled(rr.L1([1, 1, 2, 1]), 1)),
        (
            rr.Polytope(pd.DataFrame(reference.T, columns=NAMES)[NAMES[::-1]], reference.S),
            rr.Polytope(reference.T, reference.S),
        ),
        (rr.EntryWise(relative={"age": 0.1, ...: 0}), rr.EntryWise(relative=[0.1, 0, 0, 0])),
        (rr.RowWise({7: 1, ...: 0}), rr.RowWise([0] * 7 + [1])),
        (rr.RowWise(1, rr.L1({"bp": 2, ...: 1})), rr.RowWise(1, rr.L1([1, 1, 2, 1]))),
        (
            rr.FeatureWise({"bp": 2, ...: 1}) & rr.FeatureWise(0.5, per_sample=True),
            rr.FeatureWise([1, 1, 2**0.5, 1]),
        ),
    ],
)
def test_names_mean_the_same_as_positions(named, placed):
    expected = rr.Problem(X, y, uncertainty=placed).objective(COEF)
    assert rr.Problem(FRAME, y, uncertainty=named).objective(COEF) == approx(expected)


@pytest.mark.parametrize(
    "region",
    [
        *SETS[:10],
        rr.RowWise(1),
        rr.EntryWise(1, 1),
        rr.Covariance(np.eye(4)),
        rr.Offset(rr.RowWise(1)),
        rr.Wasserstein(1),
    ],
)
def test_zero_times_a_set_disturbs_nothing(region):
    nominal = rr.Problem(X, y).objective(COEF)
    assert rr.Problem(X, y, uncertainty=0 * region).objective(COEF) == approx(nominal)


class Spectral(rr.UncertaintySet):
    def __init__(self, radius):
        self.radius = radius

    def definition(self, delta, X):
        return [cp.sigma_max(delta) <= self.radius]

    def balls(self):
        return [rr.Ball(norm=rr.L2(), reach=self.radius * rr.L2())]


def test_a_disturbance_outside_the_domain_of_a_definition_is_no_member():
    class WithinAHalf(rr.UncertaintySet):
        def definition(self, delta, X):  # Past its pole, inv_pos evaluates to a negative number.
            return [cp.inv_pos(1 - delta) <= 2, cp.inv_pos(1 + delta) <= 2]

    found = [WithinAHalf().contains([[entry]]) for entry in (0.4, -0.4, 0.7, 3.0, -3.0)]
    assert found == [True, True, False, False, False]


def test_a_users_set_joins_the_algebra():
    region = 2 * Spectral(0.25) + rr.FeatureWise(0.1)
    assert repr(region) == "2.0 * Spectral(0.25) + FeatureWise(0.1)"
    problem = rr.Problem(X, y, uncertainty=region)
    expected = np.linalg.norm(y - X @ COEF) + 0.5 * np.linalg.norm(COEF) + 0.1 * np.abs(COEF).sum()
    assert problem.objective(COEF) == approx(expected) == problem.worst_case(COEF).loss


@pytest.mark.parametrize(
    "mistake, complaint",
    [
        (lambda: rr.FeatureWise(np.inf), "finite"),
        (lambda: rr.FeatureWise(1, norm=2), "norm is 2"),
        (lambda: rr.FeatureWise(1, norm=rr.L2), "Call it"),
        (lambda: rr.FeatureWise(1, rr.TopK(2), per_sample=True), "ℓp"),
        (lambda: rr.FeatureWise(1, per_sample=True).reach(), "n_samples"),
        (lambda: rr.NormCoupled(rr.Mahalanobis(reference.MATRIX), 1), "absolute"),
        (lambda: rr.Polytope(reference.T, [1]), "1 entry"),
        (lambda: rr.RowWise([1, 2], order=2), "order"),
        (lambda: rr.RowWise([1, 2]).reach(), "not one norm"),
        (lambda: rr.ResponseNoise(1).reach(), "not one norm"),
        (lambda: (rr.FeatureWise(1) + rr.RowWise(1)).reach(), "not one norm"),
        (lambda: rr.FeatureWise(1) & rr.RowWise(1), "column set"),
        (lambda: rr.FeatureWise(1) & rr.FeatureWise(1, rr.L1()), "same norm"),
        (lambda: rr.RowWise(1) & rr.FeatureWise(1), "column set"),
        (lambda: rr.Offset(rr.L2()), "region is L2"),
        (lambda: rr.Offset(rr.EntryWise(relative=0.1)), "differs from row to row"),
        (lambda: rr.Offset(rr.ResponseNoise(1)), "disturbs y"),
        (lambda: rr.Offset(rr.FeatureWise(1, rr.TopK(2))), "ℓp norm"),
        (lambda: rr.Offset(rr.RowWise(1)).balls(), "do not fill a ball"),
        (lambda: (rr.Offset(rr.RowWise(1)) + rr.RowWise(1)).reach(), "not one norm"),
        (lambda: rr.Wasserstein(1, order=3), "Give 1 or 2"),
        (lambda: rr.EntryWise(relative=1).contains([[1]]), "Give X"),
        (lambda: rr.ConvexCoupled(lambda z: [cp.norm2(z) >= 1]).reach()([1]), "not convex"),
        (lambda: rr.ConvexCoupled(lambda z: [z[9] <= 1]).reach()([1]), "IndexError"),
        (lambda: rr.ConvexCoupled(lambda z: None).reach()([1]), "None"),
        (lambda: rr.ConvexCoupled(lambda z: [z <= np.nan]).reach()([1]), "NaN|nan"),
        (lambda: rr.Problem(X, y, uncertainty=Spectral(1), sample_weight=y**2), "sample_weight"),
    ],
)
def test_a_mistake_is_named(mistake, complaint):
    with pytest.raises(rr.SpecificationError, match=complaint):
        mistake()
