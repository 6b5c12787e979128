"""Sets that are learned from repeated readings, and checked against new ones."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

import robustreg as rr
from robustreg.sizing import coverage, from_pairs, from_replicates

RNG = np.random.default_rng(0)
READINGS, ERRORS = 5 + RNG.normal(size=(40, 3)), RNG.normal([1, 0, 0], size=(40, 3))
FIRST, SECOND = (pd.DataFrame(v, columns=["a", "b", "c"]) for v in (READINGS, READINGS + ERRORS))


def test_pairs_give_the_second_moment_with_its_bias():
    factor = from_pairs(READINGS, READINGS + ERRORS).factor
    assert factor.T @ factor == approx(np.cov(ERRORS.T, ddof=0) + np.outer(*[ERRORS.mean(0)] * 2))


def test_pairs_are_matched_by_name_in_any_container():
    shuffled = pl.DataFrame(SECOND[["c", "a", "b"]].to_dict("list"))
    assert from_pairs(FIRST, shuffled) == from_pairs(FIRST.to_numpy(), SECOND)


@given(st.lists(st.sampled_from("uvwxyz"), min_size=7, max_size=40))
def test_replicates_give_the_pooled_covariance(ids):
    frame = pd.DataFrame(ERRORS[: len(ids)])
    within = (frame - frame.groupby(ids).transform("mean")).to_numpy()
    levels = 1e6 * np.array([[ord(key)] for key in ids])
    factor = from_replicates(frame.to_numpy() + levels, ids).factor
    assert factor.T @ factor == approx(within.T @ within / (len(ids) - len(set(ids))), abs=1e-6)


@pytest.mark.parametrize(
    "region, n_samples",
    [
        (rr.Covariance([[2, 1, 0], [1, 1, 0], [0, 0, 3]]), None),
        (rr.FeatureWise([3, 4, 5]), 9),
        (rr.Cardinality(2, 1.0, rr.L1(), per_sample=True), None),
        (rr.Offset(rr.NormCoupled(rr.L2(), 4)), 9),
        (rr.EntryWise(0.5, [0.1, 0, 0.2]), None),
        (rr.RowWise(1) + rr.FeatureWise(2), 9),
    ],
)
def test_each_scale_puts_its_error_on_the_edge_of_the_set(region, n_samples):
    check = coverage(region, READINGS[:2], errors=ERRORS[:2], n_samples=n_samples)
    for scale, reading, error in zip(check.scales, READINGS, ERRORS, strict=False):
        delta, X = np.tile(error, (9, 1)), np.tile(reading, (9, 1))
        assert (1.001 * scale * region).contains(delta, X)
        assert not (0.999 * scale * region).contains(delta, X)


@pytest.mark.parametrize(
    "region", [rr.Covariance(np.eye(3)), rr.FeatureWise(3), rr.RowWise(1, order=1)]
)
def test_the_batch_scale_puts_the_batch_on_the_edge_of_the_set(region):
    scale = coverage(region, errors=ERRORS, n_samples=80).batch_scale
    assert (1.001 * scale * region).contains(np.r_[ERRORS, ERRORS])
    assert not (0.999 * scale * region).contains(np.r_[ERRORS, ERRORS])


def test_normal_errors_are_covered_as_the_chi_distribution_says():
    factor = np.array([[1, 2.0], [0, 1e-3]])
    errors = np.random.default_rng(1).normal(size=(3000, 2)) @ factor
    check = coverage(rr.Covariance(factor=factor), errors=errors)
    assert check.share == approx(stats.chi.cdf(1, 2), abs=0.03)
    assert check.scale_for(0.9) == approx(stats.chi.ppf(0.9, 2), rel=0.04)
    assert check.scale_for(0.9, confidence=0.99) > check.scale_for(0.9)
    assert coverage(check.scale_for(0.9) * rr.Covariance(factor=factor), errors=errors).share == 0.9


def test_a_singular_set_holds_new_errors_only_along_coefficients():
    learned, coef = from_pairs(FIRST[:2], SECOND[:2]), {"c": 2, "a": 1, "b": -1}
    whole = coverage(learned, FIRST[2:], SECOND[2:])
    assert whole.share == 0 and "coef=" in str(whole)
    along = pickle.loads(pickle.dumps(coverage(learned, FIRST[2:], SECOND[2:], coef=coef)))
    moves = ERRORS @ [1, -1, 2]
    assert along.scales == approx(np.abs(moves[2:]) / np.sqrt(np.mean(moves[:2] ** 2)))
    assert along.batch_scale == approx(np.sqrt(np.mean(along.scales**2)))


@pytest.mark.parametrize(
    "mistake, complaint",
    [
        (lambda: from_pairs(FIRST, SECOND[:5]), "40 rows but X_deployed has 5"),
        (lambda: from_pairs(FIRST, SECOND[::-1]), "different pandas indexes"),
        (lambda: from_pairs(FIRST, SECOND.rename(columns={"a": "z"})), "'a', 'z'"),
        (lambda: from_pairs(READINGS, READINGS[:, :2]), "3 columns but X_deployed has 2"),
        (lambda: from_replicates(READINGS, range(40)), "no replicates"),
        (lambda: from_replicates(READINGS, [1, 1]), "2 entries"),
        (lambda: from_replicates(READINGS, "sample"), "one id for each row"),
        (lambda: from_replicates(READINGS[:3], [1, 1, np.nan]), "missing value in row 2"),
        (lambda: from_replicates(READINGS[:3], pd.array([1, None, 1])), "missing value in row 1"),
        (lambda: coverage(rr.FeatureWise(1), errors=ERRORS), "n_samples"),
        (lambda: coverage(rr.RowWise(1), FIRST), "X_deployed"),
        (lambda: coverage(rr.ResponseNoise(1), errors=ERRORS), "disturbs y"),
        (lambda: coverage(rr.EntryWise(relative=1), errors=ERRORS), "Give X"),
        (lambda: coverage(rr.RowWise(1), errors=ERRORS).scale_for(90), "at most 1"),
        (lambda: coverage(rr.RowWise(1), errors=ERRORS).scale_for(0.95, confidence=0.95), "59"),
    ],
)
def test_a_mistake_is_named(mistake, complaint):
    with pytest.raises(rr.SpecificationError, match=complaint):
        mistake()
