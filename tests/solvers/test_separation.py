"""The logistic loss has no minimizer on classes that can be separated."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.optimize import linprog

import robustreg as rr
from robustreg.solvers import _separation

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(40, 2)), columns=["dose", "age"])
X["dose"] += 0.5 * np.sign(X["dose"])
SEPARATE = X["dose"] > 0
MIXED = SEPARATE ^ (np.arange(40) % 5 == 0)
WITH_RARE = X.assign(rare=1.0 * (MIXED & (np.arange(40) < 10)))


@pytest.mark.parametrize(
    "features, y, options, named",
    [
        (X, SEPARATE, {}, "dose"),
        (X * [1e-6, 1e6] + [1e-3, 0], SEPARATE, {}, "dose"),
        (X, SEPARATE, {"uncertainty": rr.EntryWise(0.1)}, "enlarge the set"),
        (X, SEPARATE, {"penalty": rr.L1({"dose": 0, "age": 1})}, "dose"),
        (X * [1, 1e-3], SEPARATE, {"penalty": rr.L1().of([[1, -1]])}, "dose"),
        (X, SEPARATE, {"bounds": (0, None)}, "dose"),
        (X, SEPARATE, {"constraints": lambda b: [b[0] >= b[1]]}, "dose"),
        (X, SEPARATE, {"constraints": lambda b: [cp.square(b[1] - 1) <= 0.25]}, "columns dose\\."),
        (
            X,
            SEPARATE,
            {"constraints": lambda b: [b[1] == 0.1], "uncertainty": rr.EntryWise(0.1)},
            "columns dose,",
        ),
        (WITH_RARE, MIXED, {"constraints": lambda b: [cp.sum(b) >= 0]}, "columns rare\\."),
        (X, MIXED, {"sample_weight": 1.0 * (MIXED == SEPARATE)}, "dose"),
        (X, SEPARATE, {"loss": rr.CustomLoss(lambda m: cp.exp(-m), margin=True)}, "dose"),
        (WITH_RARE, MIXED, {}, "columns rare\\."),
        (WITH_RARE.assign(twin=X["age"]), MIXED, {}, "columns rare\\."),
        (WITH_RARE, MIXED, {"penalty": rr.L1([0.01, 0.01, 0])}, "columns rare\\."),
        (WITH_RARE, MIXED, {"uncertainty": rr.EntryWise(relative=0.1)}, "columns rare,"),
        (sp.csr_array(WITH_RARE.to_numpy()), MIXED, {}, "separable"),
    ],
)
def test_separable_classes_are_refused_with_a_remedy(features, y, options, named):
    problem = rr.Problem(features, y, **{"loss": rr.Logistic(), **options})
    with pytest.raises(rr.SpecificationError, match=named) as refusal:
        problem.solve()
    assert "no minimizer" in str(refusal.value) and "Add a penalty" in str(refusal.value)


@pytest.mark.parametrize(
    "features, y, options",
    [
        (X, MIXED, {}),
        (X.assign(twin=X["age"]), MIXED, {}),
        (X, SEPARATE, {"penalty": 1e-4 * rr.L2()}),
        (X, SEPARATE, {"uncertainty": rr.EntryWise(0.9)}),
        (X, SEPARATE, {"bounds": (None, 3)}),
        (X, SEPARATE, {"loss": rr.Hinge()}),
        (X, SEPARATE, {"constraints": lambda b: [cp.sum_squares(b) <= 9]}),
        (X * 1e8, SEPARATE, {"constraints": lambda b: [cp.norm1(b) <= 3e-8]}),
        (X, SEPARATE, {"constraints": lambda b: [cp.sum(b) == 1]}),
        (WITH_RARE, MIXED, {"constraints": lambda b: [b[2] <= b[0]]}),
        (WITH_RARE * 1e8, MIXED, {"constraints": lambda b: [b[2] <= 1]}),
        (WITH_RARE * 1e8, MIXED, {"bounds": (None, 1)}),
        (WITH_RARE, MIXED, {"uncertainty": rr.EntryWise(0.01)}),
        (WITH_RARE, MIXED, {"bounds": (None, {"dose": None, "age": None, "rare": 0})}),
    ],
)
def test_a_problem_with_a_minimizer_is_solved(features, y, options):
    assert rr.Problem(features, y, **{"loss": rr.Logistic(), **options}).solve().gap <= 1e-8


@pytest.mark.parametrize("seed", range(12))
def test_the_verdict_is_that_of_stiemkes_lemma(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 2, (14, 4)), np.resize([1, -1], 14)
    overlap = linprog(np.ones(14), A_eq=y * np.c_[X, np.ones(14)].T, b_eq=[0] * 5, bounds=(1, None))
    problem = rr.Problem(X, y, loss=rr.Logistic())
    if overlap.success:
        assert problem.solve().gap <= 1e-8
    else:
        with pytest.raises(rr.SpecificationError, match="separable"):
            problem.solve()


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
def test_under_relative_errors_the_fit_itself_proves_overlap(container, monkeypatch):
    monkeypatch.delattr(_separation, "_solved")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 8))
    y = X[:, :3].sum(axis=1) + rng.normal(size=120) > 0
    noise = rr.EntryWise(relative=0.2)
    assert rr.Problem(container(X), y, loss=rr.Logistic(), uncertainty=noise).solve().gap <= 1e-8


def test_a_class_with_no_weight_is_refused_even_under_a_penalty():
    problem = rr.Problem(X, MIXED, loss=rr.Logistic(), penalty=rr.L1(), sample_weight=1.0 * MIXED)
    with pytest.raises(rr.SpecificationError, match="Give both classes weight"):
        problem.solve()


def test_overlap_on_more_columns_than_are_factored_needs_no_linear_program(monkeypatch):
    levels = np.arange(1100).repeat(3)
    dummies = sp.csc_array((np.ones(len(levels)), (np.arange(len(levels)), levels)))
    monkeypatch.setattr(_separation, "_solved", lambda *_: pytest.fail("It solved one."))
    solution = rr.Problem(dummies, np.tile([0, 1, 1], 1100), loss=rr.Logistic()).solve()
    assert np.allclose(solution.coef + solution.intercept, np.log(2), atol=1e-3)


def test_many_dense_columns_that_overlap_need_no_linear_program(monkeypatch):
    monkeypatch.setattr(_separation, "MOST_FACTORED", 2)
    monkeypatch.setattr(_separation, "_solved", lambda *_: pytest.fail("a program was solved"))
    rng = np.random.default_rng(0)
    features = rng.normal(size=(2000, 5))
    labels = 8 * features[:, 0] + rng.logistic(size=2000) > 0  # Some rows have slopes of 1e-10.
    assert rr.Problem(features, labels, loss=rr.Logistic()).solve().status == "optimal"


def test_every_separating_level_is_named_and_only_they_enter_the_linear_program(monkeypatch):
    rng, seen, solved = np.random.default_rng(0), [], _separation._solved
    monkeypatch.setattr(_separation, "_solved", lambda *a: seen.append(a[1].shape) or solved(*a))
    level = np.arange(600) % 20
    frame = pd.DataFrame(rng.normal(size=(600, 10))).add_prefix("x")
    frame = frame.assign(a=level == 0, b=level == 1, c=level == 2, mixed=level == 3)
    y = np.where(level < 3, level < 2, frame.x0 + rng.logistic(size=600) > 0)
    with pytest.raises(rr.SpecificationError, match=r"by the columns a, b, c\."):
        rr.Problem(frame, y, loss=rr.Logistic()).solve()
    assert seen == [(14, 3)]


@pytest.mark.parametrize("code", [1e4, 1e9, 1e12])
def test_far_rows_of_one_class_do_not_hide_that_the_others_overlap(code):
    features = np.where(np.arange(40)[:, None] == MIXED.argmax(), code, X)
    model = rr.problem.model_of(rr.Problem(features, MIXED, loss=rr.Logistic()))
    unfitted = model.point(np.array([-1.0, 0]), 0.0)  # It proves nothing, so a program decides.
    assert _separation.separating_direction(model, unfitted) is None
