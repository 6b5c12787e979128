"""The Covariance set against its definition, and sets read as typical noise."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import robustreg as rr
from robustreg._data.data import Data
from robustreg.sets import set_ops
from tests import reference

NAMES = ["age", "bmi", "bp", "dose"]
X, y = reference.data(12)
COEF = np.array([1.3, -0.2, 2.5, -0.9])
F = np.array([[0.3, -0.1, 0.0, 0.2], [0.1, 0.4, 0.0, -0.3]])
UNITS = np.array([1e-9, 1, 1e3, 1e9])


@pytest.mark.parametrize(
    "region",
    [
        rr.Covariance(F.T @ F),
        rr.Covariance(factor=F),
        rr.Covariance(factor=X),
        rr.Covariance(np.diag([1.0, 0, 2, 3])) + rr.FeatureWise(0.2),
        rr.Offset(rr.Covariance(factor=F)),
        rr.Offset(rr.Cardinality(1.5, 0.3, rr.L1()) + rr.EntryWise(0.1)) + rr.RowWise(0.2),
        rr.Wasserstein(0.3, rr.L1()),
        rr.Wasserstein(0.3, order=2),
    ],
)
def test_the_set_keeps_the_contract(region):
    rr.testing.check_set(region, (3, 4))


@given(st.integers(0, 1000), st.integers(1, 6))
def test_membership_is_the_order_of_matrices_in_any_units(seed, k):
    rng = np.random.default_rng(seed)
    factor, mixture, weights = rng.normal(size=(k, 4)), rng.normal(size=(5, k)), rng.random(5)
    mixture = mixture @ factor @ np.linalg.pinv(factor)
    mixture /= np.linalg.norm(np.sqrt(weights / weights.sum())[:, None] * mixture, 2)
    delta, scaled = mixture @ factor * UNITS, factor * UNITS
    for region in (rr.Covariance(factor=scaled), rr.Covariance(scaled.T @ scaled)):
        assert region.contains(0.9999 * delta, sample_weight=weights)
        assert not region.contains(1.0001 * delta, sample_weight=weights)


def test_a_singular_covariance_holds_nothing_outside_its_span():
    region = rr.Covariance(factor=F * UNITS)
    for stray in np.eye(4):
        assert not region.contains([(0.1 * F[0] + 1e-5 * stray) * UNITS])


def test_the_fit_does_not_depend_on_the_units():
    plain = rr.Problem(X, y, uncertainty=rr.Covariance(factor=F)).solve()
    scaled = rr.Problem(X * UNITS, y, uncertainty=rr.Covariance((F * UNITS).T @ (F * UNITS)))
    assert scaled.solve().objective == approx(plain.objective, rel=1e-7)


def test_weights_count_rows():
    counts, region = np.arange(12) % 3, rr.Covariance(factor=F)
    weighted = rr.Problem(X, y, uncertainty=region, sample_weight=counts)
    repeated = rr.Problem(X.repeat(counts, axis=0), y.repeat(counts), uncertainty=region)
    assert weighted.objective(COEF) == approx(repeated.objective(COEF))
    assert region.contains(weighted.worst_case(COEF).toarray(), sample_weight=counts)


def test_a_frame_is_matched_by_name_along_both_axes():
    matrix = pd.DataFrame(F.T @ F, NAMES, NAMES).iloc[[2, 0, 3, 1], [1, 2, 3, 0]]
    factor = pd.DataFrame(F, columns=NAMES).iloc[:, [1, 2, 3, 0]]
    expected = np.linalg.norm(y - X @ COEF) + 2 * np.sqrt(12) * np.linalg.norm(F @ COEF)
    for region in (2 * rr.Covariance(matrix), 2 * rr.Covariance(factor=factor)):
        problem = rr.Problem(pd.DataFrame(X, columns=NAMES), y, uncertainty=region)
        assert problem.objective(COEF) == approx(expected)


def test_a_singular_matrix_in_single_precision_is_taken():
    single = F.astype("float32")
    reach = rr.Covariance(single.T @ single).reach(1)
    assert reach(COEF) == approx(np.linalg.norm(F @ COEF), rel=1e-5)


@pytest.mark.parametrize(
    "mistake, complaint",
    [
        (lambda: rr.Covariance(), "exactly one"),
        (lambda: rr.Covariance(np.eye(2), factor=F), "exactly one"),
        (lambda: rr.Covariance(F), "factor="),
        (lambda: rr.Covariance(np.ones(3)), "np.diag"),
        (lambda: rr.Covariance([[1, 0.5], [0, 1]]), "not symmetric"),
        (lambda: rr.Covariance([[1e-20, 2], [2, 1e20]]), "eigenvalue -1"),
        (lambda: rr.Covariance([[0, 1e-9], [1e-9, 1]]), "diagonal entry 0 is 0"),
        (lambda: rr.Covariance([[1, 0], [0, -1]]), "diagonal entry 1 is -1"),
        (lambda: rr.Covariance(np.eye(2), observed=True), "Give factor"),
        (lambda: rr.Covariance(pd.DataFrame(np.eye(2), ["a", "c"], ["a", "b"])), "same names"),
        (lambda: rr.Problem(X, y, uncertainty=rr.Covariance(np.eye(2))), "X has 4 columns"),
        (lambda: rr.Problem(X, y, uncertainty=rr.Covariance(factor={0: [1]})), "for 1, 2, 3"),
    ],
)
def test_a_mistake_is_named(mistake, complaint):
    with pytest.raises(rr.SpecificationError, match=complaint):
        mistake()


@pytest.mark.parametrize(
    "region, expected",
    [
        (rr.Offset(2 * rr.Covariance(factor=F)), 4 * F.T @ F),
        (rr.FeatureWise([1, 2, 3, 0]), np.diag([1, 4, 9, 0]) / 12),
        (rr.FeatureWise(2, rr.L1(), per_sample=True), 4 * np.eye(4)),
        (rr.EntryWise(1, 0.5), np.diag(((1 + 0.5 * np.abs(X)) ** 2).mean(axis=0))),
        (rr.RowWise(2) + rr.ResponseNoise(1) + rr.Wasserstein(1, rr.Linf()), 2 * np.eye(4)),
        (rr.RowWise(4, rr.L1([1, 1, 2, 2])), np.diag([1, 1, 0.25, 0.25])),
    ],
)
def test_a_set_gives_the_second_moment_of_typical_noise(region, expected):
    factors = [sp.csr_array(n.factor) for n in set_ops.noise(region, Data.read(X, y).layout)]
    assert sum(factor.T @ factor for factor in factors).toarray() == approx(expected)


def test_a_shared_budget_names_no_typical_noise():
    region = rr.FeatureWise(1) + 2 * rr.Polytope([[1, 1, 1, 1]], [1])
    assert set_ops.noise(region, Data.read(X, y).layout) is None


def test_observed_errors_stay_so_through_scaling_and_pickling():
    region = rr.Offset(3 * rr.sizing.from_pairs(X[:2], X[:2] + F)) + rr.FeatureWise(1)
    noise = set_ops.noise(pickle.loads(pickle.dumps(region)), Data.read(X, y).layout)
    assert [source.observed for source in noise] == [True, False]


@pytest.mark.parametrize("n_rows", [2, 9])
@pytest.mark.parametrize("wrap", [lambda region: 2 * region, rr.Offset])
def test_a_sparse_factor_stays_sparse_and_gives_the_same_fit(n_rows, wrap):
    rng = np.random.default_rng(0)
    X, y, F = (
        rng.normal(size=(20, 4)),
        rng.normal(size=20),
        np.eye(n_rows, 4) - np.eye(n_rows, 4, 1),
    )
    region = rr.Covariance(factor=sp.coo_array(0.05 * F))
    assert sp.issparse(region.factor) and "\n" not in repr(region)
    assert {region, 2 * region} == {pickle.loads(pickle.dumps(region)), region * 2}
    found, known = (
        rr.Problem(X, y, uncertainty=wrap(U)).solve()
        for U in (region, rr.Covariance(factor=0.05 * F))
    )
    assert found.objective == approx(known.objective, rel=1e-8)
    assert wrap(region).contains(found.worst_case().toarray())
