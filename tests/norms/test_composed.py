"""R.of(D) as a declaration, and the linear algebra behind it."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import robustreg as rr
from robustreg._data.axis import Axis
from robustreg.norms import norm_ops

STEPS = np.diff(np.eye(4), axis=0)
FRAME = pd.DataFrame(STEPS, columns=list("abcd"))


@pytest.mark.parametrize("matrix", [STEPS, sp.coo_matrix(STEPS), FRAME], ids=type)
def test_it_is_a_value(matrix):
    norm = rr.L1([1, 2, 3]).of(matrix)
    assert norm({"a": 1, "b": 1, "c": 3, "d": 2}) == 7
    assert pickle.loads(pickle.dumps(norm)) == copy.deepcopy(norm) == norm
    assert len({norm, rr.L1([1, 2, 3]).of(matrix), rr.L1([1, 2, 3]).of(2 * matrix)}) == 2
    assert "D" in norm._repr_latex_()


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_changing_the_matrix_afterwards_changes_nothing(container):
    matrix = container(STEPS)
    norm = rr.L1().of(matrix)
    matrix *= 2
    assert norm([0, 1, 1, 1]) == 1


def test_a_frame_is_matched_by_name():
    assert rr.L1().of(FRAME)({"c": 3, "a": 1, "d": 2, "b": 1}) == 3
    assert rr.L1().of(FRAME).on(list("dcba"))({"z": 9, "c": 3, "a": 1, "d": 2, "b": 1}) == 3


@pytest.mark.parametrize(
    "make, complaint",
    [
        (lambda: rr.L1().of(STEPS)([1, 2, 3]), "4 entries but x has 3"),
        (lambda: rr.L1([1, 2]).of(STEPS)([1, 2, 3, 4]), "has 3 rows"),
        (lambda: rr.L1().of([1, 2]), "matrix of numbers"),
        (lambda: rr.L1().of(sp.csr_array([[np.nan, 1]])), "finite"),
        (lambda: rr.L1().of(sp.csr_array([[1j, 1]])), "real numbers"),
    ],
)
def test_a_matrix_that_does_not_fit_is_refused(make, complaint):
    with pytest.raises(rr.SpecificationError, match=complaint):
        make()


@pytest.mark.parametrize(
    "norm",
    [
        rr.GroupL2([0, 0, 1]).of(STEPS),
        rr.L1([1, 0, np.inf]).of(STEPS),
        rr.L2().of(STEPS[:1]) + rr.L2().of(STEPS[1:]),
        rr.Linf().of(np.r_[STEPS, STEPS[:1] * 3]),
    ],
    ids=repr,
)
def test_it_meets_the_contract_of_a_norm(norm):
    rr.testing.check_norm(norm, 4)


@given(seed=st.integers(0, 10**6), density=st.sampled_from([0.25, 0.5, 1.0]))
def test_the_null_space_and_the_dual_match_the_pseudoinverse_in_any_units(seed, density):
    rng = np.random.default_rng(seed)
    k, m = rng.integers(1, 14, 2)
    D = rng.integers(-2, 3, (k, m)) * (rng.random((k, m)) < density) * 1.0
    D, units = np.r_[D, D[:1] + D[-1:]], 10.0 ** rng.integers(-6, 7, m)
    norm, g = norm_ops.bind(rr.L2().of(D * units), Axis(m)), rng.normal(size=k + 1) @ D
    n_null = norm_ops.free(norm, m).sum() + norm_ops.flat(norm, m).shape[1]
    assert n_null == m - np.linalg.matrix_rank(D)
    expected = np.linalg.norm(np.linalg.lstsq(D.T, g, rcond=1e-12)[0])
    assert norm_ops.dual_value(norm, g * units) == approx(expected, rel=1e-8)


def test_only_rounding_counts_as_dependence():
    for nudge, n_flat in [(1e-12, 1), (1e-17, 2)]:
        norm = norm_ops.bind(rr.L2().of([[1, 2, 3], [1, 2, 3 + nudge]]), Axis(3))
        assert norm_ops.flat(norm, 3).shape[1] == n_flat
