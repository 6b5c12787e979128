"""Norms as values: their algebra, names, equality and text."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import robustreg as rr
from robustreg._data.axis import Axis
from robustreg.norms import norm_ops
from tests import reference

X = np.array([1.3, -0.2, 2.5, -0.9])
NAMED = pd.Series(X, ["age", "bmi", "bp", "dose"])


@pytest.mark.parametrize("name", reference.NORMS)
def test_a_norm_is_a_value(name):
    norm = reference.NORMS[name][0]
    value = norm(X)  # Whatever this caches must not count.
    written = eval(repr(norm), vars(rr) | vars(reference))
    for twin in (written, pickle.loads(pickle.dumps(norm)), copy.deepcopy(norm)):
        assert twin == norm and hash(twin) == hash(norm) and twin(X) == approx(value)
    assert b"robustreg.norms" not in pickle.dumps(norm)  # Those modules are private, and may move.
    assert sum(norm == other for other, _ in reference.NORMS.values()) == 1
    assert norm._repr_latex_().startswith("$")


def test_a_norm_cannot_be_changed():
    weights = np.ones(3)
    norm = rr.L1(weights)
    weights[0] = 5
    assert norm([1, 1, 1]) == 3
    with pytest.raises(AttributeError, match="immutable"):
        norm.weights = weights
    with pytest.raises(AttributeError, match="immutable"):
        del norm.weights
    with pytest.raises(ValueError, match="read-only"):
        pickle.loads(pickle.dumps(norm)).weights[0] = 5


@pytest.mark.parametrize(
    "left, right",
    [
        (rr.Lp(1), rr.L1()),
        (rr.Lp(2), rr.L2()),
        (rr.Lp(np.inf), rr.Linf()),
        (rr.L1().dual(), rr.Linf()),
        (rr.Linf().dual(), rr.L1()),
        ((4 * rr.L2()).dual(), rr.L2() / 4),
        (rr.KSupport(2).dual().dual(), rr.KSupport(2)),
        (2 * rr.L1([1, 2]), rr.L1([2, 4])),
        (np.float64(2) * (3 * rr.L2()), rr.L2() * 6),
        (1 * rr.L2(), rr.L2()),
        (rr.L1() + rr.L2(), rr.L2() + rr.L1()),
        (sum([rr.L1(), rr.L2()]), rr.L1() + rr.L2()),
        (rr.L1({"a": 1, "b": 2}), rr.L1(pd.Series({"b": 2, "a": 1}))),
    ],
    ids=repr,
)
def test_equal_norms_compare_equal(left, right):
    assert left == right and hash(left) == hash(right)


@pytest.mark.parametrize(
    "named, placed",
    [
        (rr.L1({"bmi": 0, ...: 2}), rr.L1([2, 0, 2, 2])),
        (rr.L1({1: 0, ...: 2}), rr.L1([2, 0, 2, 2])),
        (rr.TopK(2, {"age": 9, ...: 1}), rr.TopK(2, [9, 1, 1, 1])),
        (rr.GroupL2([["dose", "age"], ["bp"]]), rr.GroupL2([[0, 3], [2]])),
        (rr.GroupL2({"bp": "b", ...: "a"}, {"b": 0, "a": 2}), rr.GroupL2([0, 0, 1, 0], [2, 0])),
        (rr.GroupL2(["z", "z", "a", "a"], [1, 2]), rr.GroupL2([[2, 3], [0, 1]], [1, 2])),
        (
            rr.LatentGroupL2([["age", "bmi", "bp"], ["bp", 3]]),
            rr.LatentGroupL2([[0, 1, 2], [2, 3]]),
        ),
        (rr.L1([1, 2]).on(["dose", "age"]), rr.L1([2, 0, 0, 1])),
        (rr.L1({"age": 2, "dose": 1}).on(["dose", "age"]), rr.L1([2, 0, 0, 1])),
        (
            rr.Atomic(pd.DataFrame(reference.ATOMS, columns=NAMED.index).iloc[:, ::-1]),
            rr.Atomic(reference.ATOMS),
        ),
        (
            rr.Mahalanobis(
                pd.DataFrame(reference.MATRIX, NAMED.index, NAMED.index).iloc[
                    [2, 0, 1, 3], [2, 0, 1, 3]
                ]
            ),
            rr.Mahalanobis(reference.MATRIX),
        ),
    ],
)
def test_names_mean_the_same_as_positions(named, placed):
    assert named(NAMED) == approx(placed(X))
    assert named.prox(NAMED, 0.2) == approx(placed.prox(X, 0.2), abs=1e-6)


def test_integers_are_names_when_the_labels_are_integers():
    x = pd.Series([1.0, 10.0], [1, 0])
    assert rr.L1({0: 1, 1: 0})(x) == rr.L2().on([0])(x) == 10


@pytest.mark.parametrize(
    "mistake, complaint",
    [
        (lambda: rr.L1({"BMI": 1, ...: 0})(NAMED), "Did you mean 'bmi'"),
        (lambda: rr.L1({"age": 1, "bp": 1})(NAMED), "no value for 'bmi', 'dose'"),
        (lambda: rr.L1({"age": 1, ...: 1})(X), "no names"),
        (lambda: rr.L1({"age": 1, 0: 2, ...: 1})(NAMED), "twice"),
        (lambda: rr.L1([1, 2])(X), "2 entries"),
        (lambda: rr.L1([1, -2]), r"weights\[1\] is -2"),
        (lambda: rr.L1("big"), "'big'"),
        (lambda: rr.L1()([1, np.nan]), "nan"),
        (lambda: -1 * rr.L2(), "-1"),
        (lambda: rr.L2() / 0, "divisor"),
        (lambda: rr.L2().on([]), "non-empty"),
        (lambda: rr.L2().on("age"), "list"),
        (lambda: rr.L2().on([4])(X), "position 4"),
        (lambda: rr.L2().prox(X, -1), "step"),
        (lambda: rr.L2().to_cvxpy(X), "CVXPY vector"),
        (lambda: rr.Lp(0.5), "0.5"),
        (lambda: rr.KSupport(1.5), "whole"),
        (lambda: rr.TopK(0), "above 0"),
        (lambda: rr.OWL([1, 2]), "do not increase"),
        (lambda: rr.GroupL2([[0, 1], [1, 2]]), "LatentGroupL2"),
        (lambda: rr.GroupL2([["age"], [0]])(NAMED), "LatentGroupL2"),
        (lambda: rr.GroupL2([0, 0, 1], [1, 2, 3]), "3 entries"),
        (lambda: rr.GroupL2([0, None]), "None"),
        (lambda: rr.GroupL2([True, False], "size"), "sqrt_size"),
        (lambda: rr.LatentGroupL2([[0, 1], [1, 2]])(NAMED), "'dose'"),
        (lambda: rr.Mahalanobis([[1, 2], [2, 1]]), "positive"),
        (lambda: rr.Atomic([1, 2]), "matrix"),
        (lambda: rr.Norm()(X), "to_cvxpy"),
    ],
)
def test_a_mistake_is_named(mistake, complaint):
    with pytest.raises(rr.SpecificationError, match=complaint):
        mistake()


def test_groups_of_terms_wait_for_a_formula():
    norm = rr.L1() + 2 * rr.GroupL2("terms")
    with pytest.raises(rr.SpecificationError, match="no formula"):
        norm([1, 3, 4])
    assert norm_ops.bind(norm, Axis(3, terms=["b", "a", "a"]))([1, 3, 4]) == 20
