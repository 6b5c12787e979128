"""What users pickled with any release must open, whole, in this one.

Each format-N.pickle was written by `python -m tests.stored.test_stored N`, and is never rewritten.
"""

import pickle
import re
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from pytest import approx

import robustreg as rr
from robustreg.estimators import (
    RobustClassifier,
    RobustRegressor,
    StructuredQuantileRegressor,
    bootstrap,
    inference,
)

DATA = rr.datasets.stackloss()
X, y = DATA.X, DATA.y
NOISE = rr.FeatureWise({"air_flow": 0.5, ...: 0.3}, per_sample=True)
DECLARATIONS = [
    *(rr.L1({"acid": 0, ...: 1}), rr.L2(), rr.Linf(), rr.Lp(3), rr.KSupport(2), rr.OWL([3, 2, 1])),
    *(rr.GroupL2(list("aab"), "sqrt_size"), rr.LatentGroupL2([[0, 1], [1, 2]]), rr.TopK(1.5)),
    *(rr.Mahalanobis(np.eye(3)), rr.Atomic(np.eye(3)), rr.Quantile(0.3), rr.SquaredError()),
    2 * rr.KSupport(2).dual().on([0, 1]) + rr.L1(),
    *(NOISE, rr.NormCoupled(rr.L2(), 1), rr.Cardinality(2, 1.0), rr.RowWise(0.1)),
    2 * rr.Polytope([[1, 1, 1]], [1]) & NOISE,
    rr.EntryWise(0.5, 0.01) + rr.ResponseNoise(1),
]
LABELS = np.where(y > 14, "high", "low")
FRAME = DATA.to_pandas()[0].assign(y=y, shift=["day", "night", "late"] * 7)
LATER_DECLARATIONS = [
    *(rr.Huber(2.0), rr.Expectile(0.8), rr.EpsilonInsensitive(0.5), rr.Hinge(), rr.Logistic()),
    *(rr.L1().of(np.diff(np.eye(3), axis=0)), rr.L1([1, np.inf, 0]), rr.GroupL2("terms")),
    *(rr.Covariance(np.eye(3)), rr.Covariance(factor=[[1.0, 2, 0]]), rr.Offset(NOISE)),
    rr.Wasserstein(0.1, rr.L1(), order=2),
]
PRIVATE_MODULES = {
    *("_base.declaration", "compiler._perturbation", "verification._report"),
    *(f"estimators.{name}" for name in ("_curve", "_quantile", "_resamples", "_robust")),
}


def later_results():
    """What format 2 added."""
    classified = rr.Problem(X, LABELS, loss=rr.Hinge(), uncertainty=rr.Wasserstein(0.1))
    pairs = rr.sizing.from_pairs(X[:6], X[:6] + np.sin(np.arange(18)).reshape(6, 3))
    formula = StructuredQuantileRegressor(
        [0.25, 0.75], alpha=0, formula="y ~ center(np.log(acid)) + shift"
    )
    estimators = [
        (RobustRegressor(pairs, goal="average").fit(X, y), X),
        (RobustClassifier(rr.EntryWise(0.5), penalty=rr.L1(), alpha=0.01).fit(X, LABELS), X),
        (formula.fit(FRAME[:12]).calibrate(FRAME[12:]), FRAME),
    ]
    return {
        "declarations": LATER_DECLARATIONS,
        "classified": (classified, classified.solve()),
        "in blocks": rr.Problem(da.from_array(np.asarray(X), 7), y).solve(),
        "estimators": [(fitted, fitted.predict(rows)) for fitted, rows in estimators],
        "interval": formula.predict_interval(FRAME),
        "inference": inference(RobustRegressor(scale=0), X, y),
    }


def results():
    noise, weights = NOISE + rr.EntryWise(relative=0.01), np.arange(21) % 3
    problem = rr.Problem(X, y, uncertainty=noise, sample_weight=weights, bounds=(-1, None))
    plain = rr.Problem(X, y, uncertainty=NOISE)
    estimators = [
        RobustRegressor(NOISE).fit(X, y),
        StructuredQuantileRegressor([0.3, 0.7], cv=3).fit(X, y),
    ]
    return {
        "declarations": DECLARATIONS,
        "problem": problem,
        "solution": problem.solve(),
        "path": plain.path(n_scales=3),
        "report": rr.verify(plain),
        "estimators": [(fitted, fitted.predict(X)) for fitted in estimators],
        "bootstrap": bootstrap(StructuredQuantileRegressor(alpha=0.0), X, y, n_resamples=50),
        "later": later_results(),
    }


@pytest.fixture(
    scope="module", params=sorted(Path(__file__).parent.glob("*.pickle")), ids=lambda p: p.stem
)
def stored(request):
    return pickle.loads(request.param.read_bytes())


def test_declarations_are_equal_to_new_ones(stored):
    assert stored["declarations"] == DECLARATIONS


def test_a_problem_solves_to_its_stored_solution(stored):
    problem, solution = stored["problem"], stored["solution"]
    assert problem.solve().objective == approx(solution.objective, rel=1e-7)
    assert solution.predict(DATA.to_pandas()[0].iloc[:, ::-1]) == approx(y - solution.residuals)
    assert "air_flow" in solution.summary()


def test_a_perturbation_still_does_its_harm(stored):
    solution, worst = stored["solution"], stored["solution"].worst_case()
    moved = solution.residuals[worst.rows] - worst.toarray() @ solution.coef
    assert np.sqrt(worst.weights @ moved**2) == approx(solution.objective)


def test_a_path_and_a_report_are_whole(stored):
    new = rr.Problem(X, y, uncertainty=NOISE).path(n_scales=3)
    assert stored["path"].objectives == approx(new.objectives, rel=1e-7)
    assert stored["path"][2].coef == approx(new.coefs[2], abs=1e-4)
    assert stored["report"].ok and len(stored["report"].checks) == 5


def test_estimators_predict_as_they_did(stored):
    for fitted, predictions in stored["estimators"]:
        assert fitted.predict(X) == approx(predictions)
    assert "air_flow" in str(stored["bootstrap"].summary())


def test_what_later_formats_added_is_whole(stored):
    if (later := stored.get("later")) is None:
        pytest.skip("Format 1 has none of it.")
    assert later["declarations"] == LATER_DECLARATIONS
    problem, solution = later["classified"]
    assert solution.classes.tolist() == problem.classes.tolist() == ["high", "low"]
    assert problem.solve().objective == approx(solution.objective, rel=1e-7)
    assert later["in blocks"].predict(X) == approx(rr.Problem(X, y).solve().predict(X))
    (average, mean), (classifier, labels), (formula, quantiles) = later["estimators"]
    assert average.predict(X) == approx(mean) and (classifier.predict(X) == labels).all()
    assert formula.predict(FRAME) == approx(quantiles)
    assert formula.predict_interval(FRAME) == approx(later["interval"])
    assert later["inference"].stderr == approx(inference(RobustRegressor(scale=0), X, y).stderr)


def test_new_pickles_name_no_further_private_module():
    named = re.findall(rb"robustreg\.([\w.]+)\n", pickle.dumps(results(), protocol=3))
    private = {name.decode() for name in named if b"._" in b"." + name}
    assert "_base.declaration" in private and private <= PRIVATE_MODULES


if __name__ == "__main__":
    with Path(__file__).with_name(f"format-{sys.argv[1]}.pickle").open("xb") as file:
        pickle.dump(results(), file)
