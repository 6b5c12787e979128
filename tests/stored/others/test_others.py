"""The public objects that the files one folder up lack must open too.

Each format-N.pickle was written by running this file with the argument N on the code of that
format, and is never rewritten. It has each object, and the plain values of its public attributes.
In format-2-early.pickle a counterpart has no format number, and holds its bound objects.
"""

import pickle
import subprocess
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from pytest import approx

import robustreg as rr
from robustreg import sizing, theory

DATA = rr.datasets.stackloss()
X, y = DATA.X, DATA.y
NOISE = rr.FeatureWise(0.5, per_sample=True)
FILES = sorted(Path(__file__).parent.glob("*.pickle"))
STATED = {
    "norm": {"loss": 2 * rr.L2(), "uncertainty": NOISE + rr.ResponseNoise(1)},
    "quantile": {"loss": rr.Quantile(0.3), "uncertainty": NOISE, "penalty": rr.L2().on([0, 2])},
    "squared": {"loss": rr.SquaredError(), "uncertainty": rr.FeatureWise(1.0)},
    "relative": {"loss": rr.L1(), "uncertainty": rr.EntryWise(relative=0.01)},
}


def counterpart(name):
    weights = np.arange(21) % 3
    return rr.Problem(X, y, sample_weight=weights, bounds=(0, None), **STATED[name]).compile()


def objects():
    robust = rr.Problem(X, y, uncertainty=NOISE)
    median = rr.Problem(X, y, loss=rr.Quantile(0.5), penalty=0.1 * rr.L1())
    fit, doubled = median.solve(), np.c_[X, X["acid"]]
    repeated = rr.Problem(doubled, y, uncertainty=rr.FeatureWise([1, 1, 1, 2]))
    return {
        **{name: counterpart(name) for name in STATED},
        "symbolic": rr.compile(**STATED["norm"]),
        "step": robust.compile().steps[0],
        "regularizer": counterpart("quantile").regularizer,
        "ball": rr.FeatureWise(0.5).balls()[0],
        "dataset": DATA,
        "features": X,
        "comparison": rr.compare({"robust": robust, "median": median}),
        "counterexample": rr.verify(robust, claim=rr.Problem(X, y)).counterexample,
        "width": sizing.gaussian_width(rr.L1(), 5, draws=20, seed=0),
        "convexity": theory.restricted_convexity(median, fit.coef, fit.intercept, starts=2, seed=0),
        "distribution": theory.kernel_density(robust),
        "error set": theory.ErrorSet(rr.L1(), [1.0, 0, 0]),
        "instability": theory.instability(robust),
        "irrelevance": theory.why_zero(repeated),
        "rates": theory.recovery_rates(rr.L1(), [1.0, 0, 0], 100),
        "screening": theory.provably_zero(repeated),
        "stability": theory.leave_one_out(median),
        "study": theory.phase_transition(n_features=[20], n_samples=[10], taus=[0.5], trials=1),
    }


def plain_attributes(thing):
    repr(thing)  # This fills its caches, as use would.
    values = {}
    for name in dir(thing):
        if not name.startswith("_") and name != "regularizer":
            value = getattr(thing, name)
            if isinstance(value, np.ndarray | float | int | str):
                values[name] = value
    return values


@pytest.fixture(scope="module", params=FILES, ids=lambda file: file.stem)
def stored(request):
    return pickle.loads(request.param.read_bytes())


def test_each_object_has_the_attributes_that_it_had(stored):
    for thing, attributes in stored.values():
        found = plain_attributes(thing)
        np.testing.assert_equal({name: found[name] for name in attributes}, attributes)


@pytest.mark.parametrize("name", STATED)
def test_a_counterpart_is_the_same_problem(stored, name):
    old, new = stored[name][0], counterpart(name)
    assert str(old) == str(new) and old.steps == new.steps
    assert old.to_cvxpy().problem.solve() == approx(new.to_cvxpy().problem.solve())


def test_the_parts_of_other_objects_still_work(stored):
    assert stored["symbolic"][0].latex() == rr.compile(**STATED["norm"]).latex()
    # The stored weight was computed on another machine, which may round its last digit otherwise.
    fresh = counterpart("quantile").regularizer([1, 2, 3])
    assert stored["regularizer"][0]([1, 2, 3]) == approx(fresh, rel=1e-14, abs=0)
    assert r"\Delta" in stored["step"][0].latex()
    assert stored["dataset"][0].X[:3]["acid"] == approx(X["acid"][:3])


@pytest.mark.parametrize("X", [X, da.from_array(np.asarray(X), 7)], ids=["in memory", "in blocks"])
def test_the_counterpart_of_a_classifier_is_pickled_whole(X):
    labels = np.where(y > 14, "high", "low")
    new = rr.Problem(X, labels, loss=rr.Logistic(), uncertainty=rr.EntryWise(0.5)).compile()
    opened = pickle.loads(pickle.dumps(new))
    assert str(opened) == str(new)
    if isinstance(X, da.Array):
        with pytest.raises(rr.SpecificationError, match="in blocks"):
            opened.to_cvxpy()
    else:
        assert opened.to_cvxpy().problem.solve() == approx(new.to_cvxpy().problem.solve())


@pytest.mark.slow
def test_a_retired_module_may_be_the_first_that_a_program_asks_for():
    program = r"import pickle; pickle.loads(b'crobustreg._base.axis\nAxis\n.')"
    subprocess.run([sys.executable, "-c", program], check=True)


if __name__ == "__main__":
    described = {name: (thing, plain_attributes(thing)) for name, thing in objects().items()}
    with Path(__file__).with_name(f"format-{sys.argv[1]}.pickle").open("xb") as file:
        pickle.dump(described, file)
