"""What a counterpart says, with data and without, and the way back from a penalty to a set."""

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx

import robustreg as rr
from tests import reference

X, y = reference.data(11)


@pytest.mark.parametrize("name", reference.COLUMN_SETS)
@pytest.mark.parametrize("loss", [rr.L2(), rr.L1(), rr.Quantile(0.3), rr.SquaredError()], ids=repr)
def test_every_set_compiles_without_data(name, loss):
    counterpart = rr.compile(loss=loss, uncertainty=reference.COLUMN_SETS[name][0](per_sample=True))
    assert counterpart.exact and all(step.exact and step.source for step in counterpart.steps)
    assert "Xu, Caramanis and Mannor" in counterpart.steps[0].source
    assert r"\sqrt{n}" in counterpart.latex()


def test_members_that_need_data_say_so():
    counterpart = rr.compile(uncertainty=rr.FeatureWise({"age": 1, ...: 2}))
    with pytest.raises(rr.SpecificationError, match="needs data"):
        counterpart.to_cvxpy()
    with pytest.raises(rr.SpecificationError, match="needs data"):
        _ = counterpart.regularizer


def test_a_bound_is_labelled_without_data_too():
    arguments = {"loss": rr.Lp(3), "uncertainty": rr.FeatureWise(1)}
    with pytest.raises(rr.NoExactCounterpartError, match=r"norm=Lp\(3.0\).*loss=L2\(\)"):
        rr.compile(**arguments)
    counterpart = rr.compile(**arguments, allow_bound=True)
    assert not counterpart.exact and "upper bound" in counterpart.latex()


@pytest.mark.parametrize(
    "loss, region",
    [
        (3 * rr.L2(), rr.FeatureWise(reference.C, per_sample=True) + rr.ResponseNoise(1)),
        (rr.L1(), rr.EntryWise(0.1, 0.2)),
        (rr.Quantile(0.3), rr.Cardinality(2, 1.0)),
        (rr.Quantile(0.8), rr.RowWise(0.2)),
    ],
)
def test_the_regularizer_has_the_same_best_coefficients(loss, region):
    problem = rr.Problem(X, y, loss=loss, uncertainty=region, penalty=0.01 * rr.L2())
    regularizer = problem.compile().regularizer
    penalized = problem.replace(uncertainty=None, penalty=regularizer).solve("clarabel")
    model = problem.compile().to_cvxpy()
    at_penalized = reference.least(
        model.objective, [*model.constraints, model.coef == penalized.coef]
    )
    assert at_penalized == approx(reference.least(model.objective, model.constraints), rel=1e-6)


@pytest.mark.parametrize(
    "arguments",
    [
        {"loss": rr.SquaredError(), "uncertainty": rr.FeatureWise(1)},
        {"loss": rr.Quantile(0.3), "uncertainty": rr.FeatureWise(1), "fit_intercept": False},
        {"loss": rr.Quantile(0.3), "uncertainty": rr.EntryWise(relative=0.1)},
    ],
)
def test_some_counterparts_are_not_loss_plus_penalty(arguments):
    assert rr.Problem(X, y, **arguments).compile().regularizer is None


def test_the_counterpart_fits_into_a_users_model():
    coef = cp.Variable(reference.M)
    problem = rr.Problem(X, y, uncertainty=rr.Cardinality(1, 2.0), bounds=(-1.5, None))
    model = problem.compile().to_cvxpy(coef)
    found = reference.least(coef[0], [*model.constraints, model.objective <= 7])
    own = cp.norm2(y - X @ coef - cp.Variable()) + 2 * cp.norm_inf(coef)
    assert found == approx(reference.least(coef[0], [own <= 7, coef >= -1.5]), rel=1e-6)


ABSOLUTE = [name for name, (norm, _) in reference.NORMS.items() if norm.is_absolute]
SETTINGS = [
    {"loss": rr.L2()},
    {"loss": rr.Quantile(0.3)},
    {"loss": 0.5 * rr.L1(), "uncertainty": rr.RowWise(0.05)},
    {"loss": rr.Quantile(0.8), "sample_weight": np.linspace(0.1, 2, len(y))},
    {"loss": rr.Quantile(0.5), "fit_intercept": False},
    {"loss": rr.Quantile(0.7), "uncertainty": rr.EntryWise(relative=0.1)},
    {"loss": rr.Lp(3), "sample_weight": np.arange(len(y))},
]


@pytest.mark.parametrize("at, name", list(enumerate(ABSOLUTE)))
def test_as_robust_has_the_same_optimum(at, name):
    penalty = 0.05 * reference.NORMS[name][0]
    problem = rr.Problem(X, y, penalty=penalty, **SETTINGS[at % len(SETTINGS)])
    robust = problem.as_robust()
    solution = robust.solve("clarabel")
    assert robust.penalty is None and robust.compile().exact
    assert solution.objective == approx(problem.solve("clarabel").objective, rel=1e-7)
    assert solution.worst_case().loss == approx(solution.objective, rel=1e-7)


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        ({"loss": rr.SquaredError()}, "depends on the solution"),
        ({"loss": rr.Quantile(0.3), "fit_intercept": False}, "fit_intercept=True"),
        ({"penalty": rr.Mahalanobis(reference.MATRIX)}, "not absolute"),
    ],
)
def test_as_robust_says_when_there_is_no_set(arguments, complaint):
    with pytest.raises(rr.NoExactCounterpartError, match=complaint):
        rr.Problem(X, y, **{"penalty": rr.L1()} | arguments).as_robust()
