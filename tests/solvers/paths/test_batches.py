"""Paths in batches, against models written by hand and against the conditions of optimality."""

from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.special import expit

import robustreg as rr
from robustreg.solvers import Solver
from robustreg.solvers.paths import _screening, _steppers

LOSSES = {"squared": rr.SquaredError(), "root": rr.L2(), "logistic": rr.Logistic()}
KINDS = [(loss, width) for loss in LOSSES for width in (1, 3) if (loss, width) != ("logistic", 3)]


@pytest.fixture
def batches_only(monkeypatch):
    """The solver of single fits would quietly mend whatever a batch got wrong."""
    monkeypatch.setattr(Solver, "solve", lambda *args: pytest.fail("A point was solved singly."))


def data(n, m, loss, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, m))
    X[:, 1:] += X[:, :-1] / 2
    y = 1 + X[:, :4] @ [2, -1, 1, -1] + 2 * rng.normal(size=n)
    return X, np.sign(y) if loss == "logistic" else y


def penalty_of(weights, width):
    labels = np.arange(width * len(weights)) // width
    return rr.L1(weights) if width == 1 else rr.GroupL2(labels, weights)


def by_hand(X, y, loss, weights, width, scale, counts, fit_intercept, lower):
    units = np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    z, level = cp.Variable(X.shape[1]), cp.Variable() if fit_intercept else 0
    fitted, coef = (X - fit_intercept * X.mean(axis=0)) / units @ z + level, z / units
    value = {
        "squared": counts @ cp.square(y - fitted) / (2 * counts.sum()),
        "root": cp.norm(cp.multiply(np.sqrt(counts), y - fitted)),
        "logistic": counts @ cp.logistic(-cp.multiply(y, fitted)) / counts.sum(),
    }[loss]
    lengths, is_out = cp.norm(cp.reshape(coef, (-1, width), "C"), axis=1), np.isinf(weights)
    limits = [z[np.flatnonzero(is_out.repeat(width))] == 0] if is_out.any() else []
    limits += [] if lower is None else [z >= lower]
    objective = value + scale * np.where(is_out, 0, weights) @ lengths
    return cp.Problem(cp.Minimize(objective), limits).solve("CLARABEL")


@pytest.mark.parametrize(("loss", "width"), KINDS)
@pytest.mark.parametrize(
    "trait",
    ["units", "one-hot", "copies", "sparse", "weights", "free", "excluded", "origin", "signs"],
)
def test_a_path_has_the_objectives_of_a_model_written_by_hand(loss, width, trait, batches_only):
    (X, y), rng = data(60, 12, loss), np.random.default_rng(1)
    weights, counts = rng.uniform(0.5, 2, 12 // width), np.ones(60)
    lower = 0 if trait == "signs" and width == 1 else None
    if trait == "units":
        X = (X + 50) * 10.0 ** rng.integers(-2, 3, 12)
    elif trait == "one-hot":
        X[:, 6:] = np.hstack([np.eye(3)[rng.integers(3, size=60)] for _ in range(2)])
    elif trait == "copies":
        X[:, 6:9], X[:, 9] = X[:, :3], 7
    elif trait == "sparse":
        X *= rng.random(X.shape) < 0.4
    elif trait == "weights":
        counts = rng.choice([0, 0.5, 3], 60)
    elif trait in ("free", "excluded"):
        weights[1] = 0 if trait == "free" else np.inf
    problem = rr.Problem(
        sp.csr_array(X) if trait == "sparse" else X,
        y,
        loss=LOSSES[loss],
        penalty=penalty_of(weights, width),
        sample_weight=counts,
        fit_intercept=trait != "origin",
        bounds=(lower, None),
    )
    path = problem.path(np.geomspace(0.3, 0.003, 8) * (5 if loss == "root" else 1))
    for at in (2, 7):
        arguments = weights, width, path.scales[at], counts, trait != "origin", lower
        assert path.objectives[at] == approx(by_hand(X, y, loss, *arguments), rel=1e-6)
        scaled = problem.replace(penalty=path.scales[at] * problem.penalty)
        reached = scaled.objective(path.coefs[at], path.intercepts[at])
        assert reached == approx(path.objectives[at], rel=1e-10)


def assert_is_optimal(X, y, loss, width, path):
    """The gradient is a subgradient of the penalty, at every scale."""
    fitted = path.coefs @ X.T + path.intercepts[:, None]
    u = (y * expit(-y * fitted) if loss == "logistic" else y - fitted) / len(y)
    u = u / np.linalg.norm(u, axis=1, keepdims=True) if loss == "root" else u
    g = (u @ X / path.scales[:, None]).reshape(len(path), -1, width)
    coefs = path.coefs.reshape(g.shape)
    assert u.sum(axis=1) == approx(0, abs=1e-6)
    assert np.linalg.norm(g, axis=2).max() <= 1 + 1e-6
    assert (g * coefs).sum(axis=2) == approx(np.linalg.norm(coefs, axis=2), rel=1e-6)


@pytest.mark.parametrize(("loss", "width"), KINDS)
@pytest.mark.parametrize(
    ("shape", "store"), [((60, 450), np.array), ((60, 450), sp.csc_array), ((400, 150), np.array)]
)
def test_working_sets_leave_out_no_feature(loss, width, shape, store, batches_only):
    X, y = data(*shape, loss)
    penalty = penalty_of(np.ones(shape[1] // width), width)
    path = rr.Problem(store(X), y, loss=LOSSES[loss], penalty=penalty).path(
        n_scales=25, min_ratio=0.65 if loss == "root" and shape[0] < shape[1] else 0.01
    )
    assert_is_optimal(X, y, loss, width, path)


@pytest.mark.parametrize(("loss", "width"), KINDS)
def test_features_that_a_guess_missed_are_brought_in(loss, width, batches_only, monkeypatch):
    monkeypatch.setattr(_screening, "_guess", lambda pulls, *_: (np.array([pulls.argmin()]), 5))
    X, y = data(150, 180, loss)
    penalty = penalty_of(np.ones(180 // width), width)
    path = rr.Problem(X, y, loss=LOSSES[loss], penalty=penalty).path(n_scales=10, min_ratio=0.2)
    assert_is_optimal(X, y, loss, width, path)


@given(st.integers(0, 10**6), st.sampled_from(KINDS), st.integers(20, 50), st.integers(2, 5))
def test_random_paths_are_optimal(seed, kind, n, triples):
    (loss, width), (X, y) = kind, data(n, 3 * triples, kind[0], seed)
    penalty = penalty_of(np.ones(3 * triples // width), width)
    path = rr.Problem(X, y, loss=LOSSES[loss], penalty=penalty).path(n_scales=8)
    assert_is_optimal(X, y, loss, width, path)


def test_the_square_root_lasso_ends_in_basis_pursuit(batches_only):
    X, y = data(15, 40, "root")
    path, coef = rr.Problem(X, y, penalty=rr.L1()).path(n_scales=10), cp.Variable(40)
    least = cp.Problem(cp.Minimize(cp.norm1(coef)), [X @ coef + cp.Variable() == y]).solve()
    assert path.objectives[-1] == approx(path.scales[-1] * least, rel=1e-6)


@pytest.mark.parametrize("loss", ["squared", "root"])
def test_a_set_has_the_path_of_its_single_fits(loss):
    X, y = data(40, 6, loss)
    problem = rr.Problem(X, y, loss=LOSSES[loss], uncertainty=rr.FeatureWise(np.arange(1, 7)))
    path = problem.path(n_scales=6)
    single = problem.replace(uncertainty=path.scales[3] * problem.uncertainty).solve()
    assert path.objectives[3] == approx(single.objective, rel=1e-8)
    assert path[3].dual == approx(single.dual, abs=1e-4)


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("fault", [1.001, 0.0, np.nan])
def test_a_fault_in_a_kernel_is_caught_and_mended(width, fault, monkeypatch):
    X, y = data(40, 6, "squared")
    penalty = penalty_of(np.ones(6 // width), width)
    stepper = _steppers.LassoStepper if width == 1 else _steppers.GroupStepper
    solve = stepper.solve
    monkeypatch.setattr(stepper, "solve", lambda *args: (fault * solve(*args)[0], None))
    path = rr.Problem(X, y, loss=rr.SquaredError(), penalty=penalty).path(n_scales=4)
    assert_is_optimal(X, y, "squared", width, path)


def test_a_free_column_that_separates_the_classes_is_refused():
    X, y = data(40, 4, "logistic")
    X[:, 0] = y * np.abs(X[:, 0])
    with pytest.raises(rr.SpecificationError, match="separa"):
        rr.Problem(X, y, loss=rr.Logistic(), penalty=rr.L1([0, 1, 1, 1])).path([0.1, 0.01])


def test_a_logistic_fit_on_crossed_factors_needs_no_path_to_lead_to_it(batches_only):
    rng = np.random.default_rng(0)
    levels = [np.eye(4)[rng.choice(4, 200, p=[0.6, 0.3, 0.08, 0.02])] for _ in range(12)]
    X = np.hstack([*levels, *levels[:4]])
    X, y = X / X.std(axis=0), np.sign(X @ rng.normal(size=64) + 0.1 * rng.normal(size=200))
    path = rr.Problem(X, y, loss=rr.Logistic(), penalty=rr.L1()).path([3e-4])
    assert_is_optimal(X, y, "logistic", 1, path)


def test_a_faint_penalty_beside_the_l2_loss_is_certified_in_batches(batches_only):
    X, y = data(60, 6, "root")
    path = rr.Problem(X, y, penalty=rr.L1()).path([1e-6, 1e-8])
    least = np.sqrt(np.linalg.lstsq(np.c_[X, np.ones(60)], y)[1][0])
    assert path.objectives == approx(least + path.scales * np.abs(path.coefs).sum(axis=1), 1e-10)


def test_columns_too_collinear_for_a_gram_matrix_are_still_certified():
    years, rng = np.linspace(1900, 1990, 80), np.random.default_rng(0)
    X, y = years[:, None] ** np.arange(1, 5), np.sin(years / 12) + 0.1 * rng.normal(size=80)
    problem = rr.Problem(X, y, penalty=rr.L1(X.std(axis=0)))
    path = problem.path([1e-3, 1e-6])
    assert path.gaps.max() <= 1e-8
    assert path.objectives[1] < 0.99 * path.objectives[0]


@pytest.mark.filterwarnings("ignore::robustreg.ConvergenceWarning")
def test_a_gap_covers_the_rounding_of_the_reported_intercept():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(25, 60)) + 1e7
    y = X[:, 0] + rng.normal(size=25) + 1e8
    path = rr.Problem(X, y, penalty=rr.L1()).path([0.01])
    coef, intercept = list(map(Fraction, path.coefs[0])), Fraction(path.intercepts[0])
    fitted = np.vectorize(Fraction)(X) @ coef + intercept
    residuals = (np.vectorize(Fraction)(y) - fitted).astype(float)
    reached = np.linalg.norm(residuals) + 0.01 * np.abs(path.coefs[0]).sum()
    assert reached <= path.objectives[0] * (1 + path.gaps[0] + 1e-8)
