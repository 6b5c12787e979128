"""The rules for row losses, hinges, Huber's loss and other norms, against enumeration."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import minimize_scalar

import robustreg as rr
from benchmarks.random_problems import random_robust_problem
from benchmarks.stress_rules import findings
from robustreg.problem import model_of
from tests import reference

N = 5
X, RESPONSE = reference.data(N)
LABELS = np.array([1.0, -1, -1, 1, -1])
COEF, INTERCEPT = np.array([0.8, -1.5, 0.0, 0.3]), 0.5
H = reference.C @ np.abs(COEF)
BOX, WIDTHS = rr.EntryWise(0.1, 0.2), (0.1 + 0.2 * np.abs(X)) @ np.abs(COEF)
CROSS = np.r_[np.eye(N), -np.eye(N)]
WHOLE, FRACTIONS = np.array([2, 1, 0, 3, 1]), np.array([0.3, 1.5, 1, 2.2, 0.6])
ROW_LOSSES = [
    rr.Expectile(0.8),
    rr.EpsilonInsensitive(0.9),
    rr.Hinge(),
    rr.Logistic(),
    rr.CustomLoss(lambda r: cp.huber(r, 0.7) + cp.pos(r)),
    rr.CustomLoss(lambda m: cp.square(1 - m), margin=True),
]
each_row_loss = pytest.mark.parametrize("loss", ROW_LOSSES)


def columns(q):
    return rr.FeatureWise(reference.C, rr.Lp(q))


def response(loss):
    return LABELS if getattr(loss, "margin", False) else RESPONSE - RESPONSE.mean()


def stated(loss, noise, **options):
    return rr.Problem(X, response(loss), loss=loss, uncertainty=noise, **options)


def plain(loss, y, z, weights=None):
    given = y * z if getattr(loss, "margin", False) else y - z
    return loss(given) if weights is None else loss(given, weights)


def largest(loss, moves, weights=None):
    return max(plain(loss, response(loss), X @ COEF + INTERCEPT + v, weights) for v in moves)


def attained(problem, coef=COEF, intercept=INTERCEPT):
    """The loss on the disturbed data, once the disturbance is known to be in the set."""
    worst = problem.worst_case(coef, intercept)
    rows, delta = worst.rows, worst.toarray()
    weights = None if problem.sample_weight is None else worst.weights
    assert problem.uncertainty.contains(delta, X[rows], sample_weight=weights)
    z = (X[rows] + delta) @ coef + intercept
    assert worst.loss == approx(plain(problem.loss, response(problem.loss)[rows], z, weights))
    return worst.loss


def assert_form(problem, expected):
    assert problem.objective(COEF, INTERCEPT) == approx(expected, rel=1e-9)
    model = problem.compile().to_cvxpy()
    fixed = [model.coef == COEF, model.intercept == INTERCEPT, *model.constraints]
    assert reference.least(model.objective, fixed) == approx(expected, rel=1e-6)


def assert_exact(problem, expected):
    assert_form(problem, expected)
    assert attained(problem) == approx(expected, rel=1e-9)


@pytest.mark.parametrize("weights", [None, FRACTIONS], ids=["unweighted", "fractions"])
@pytest.mark.parametrize("loss", [*ROW_LOSSES, rr.Huber()])
def test_a_box_is_worst_at_a_corner(loss, weights):
    expected = largest(loss, WIDTHS * reference.sign_patterns(N), weights)
    assert_exact(stated(loss, BOX, sample_weight=weights), expected)


@pytest.mark.parametrize("loss", [*ROW_LOSSES, rr.SquaredError(), rr.Expectile(0.5)])
def test_a_box_plus_an_l1_ball_is_worst_at_a_sum_of_vertices(loss):
    moves = [b + H * v for b in WIDTHS * reference.sign_patterns(N) for v in CROSS]
    assert_exact(stated(loss, BOX + columns(1)), largest(loss, moves))


@pytest.mark.parametrize("q", [1.5, 2, 4])
@pytest.mark.parametrize("loss", [rr.Hinge(), rr.EpsilonInsensitive(0.9)], ids=repr)
def test_a_hinge_over_an_lq_ball_is_worst_on_some_set_of_rows(loss, q):
    patterns = np.array([u for u in itertools.product([-1, 0, 1], repeat=N) if any(u)])
    moves = patterns * (WIDTHS + H / np.linalg.norm(patterns, q, axis=1, keepdims=True))
    assert_exact(stated(loss, BOX + columns(q)), largest(loss, moves))


@pytest.mark.parametrize(
    "loss, q",
    [*((loss, 1) for loss in ROW_LOSSES), (rr.Hinge(), 2), (rr.EpsilonInsensitive(0.9), 1.5)],
)
def test_whole_weights_are_repeated_rows(loss, q):
    noise, rows = 0.2 * columns(q) + rr.RowWise(0.05), np.repeat(range(N), WHOLE)
    weighted = stated(loss, noise, sample_weight=WHOLE, penalty=0.05 * rr.L1())
    repeated = weighted.replace(X=X[rows], y=response(loss)[rows], sample_weight=None)
    assert_exact(weighted.replace(penalty=None), repeated.worst_case(COEF, INTERCEPT).loss)
    assert weighted.solve().objective == approx(repeated.solve().objective, rel=2e-8)


@pytest.mark.parametrize(
    "loss, q, weights",
    [
        *((ROW_LOSSES[at], q, None) for at in (0, 3, 4) for q in (1.5, 2)),
        *((ROW_LOSSES[at], q, FRACTIONS) for at in (0, 1, 2, 3) for q in (1, 2)),
        (rr.Huber(), 1, FRACTIONS),
        (rr.Huber(), 3, None),
    ],
)
def test_elsewhere_the_rule_is_a_labelled_bound_on_every_disturbance(loss, q, weights):
    problem = stated(loss, columns(q), sample_weight=weights)
    with pytest.raises(rr.NoExactCounterpartError, match="no exact counterpart is known"):
        problem.compile()
    problem, counts = problem.replace(allow_bound=True), 1 if weights is None else weights
    moves = np.r_[CROSS, np.random.default_rng(0).normal(size=(100, N))]
    moves *= H / (counts * np.abs(moves) ** q).sum(axis=1, keepdims=True) ** (1 / q)
    bound = problem.objective(COEF, INTERCEPT)
    assert max(largest(loss, moves, weights), attained(problem)) <= bound * (1 + 1e-12)
    assert not problem.compile().exact and "Upper bound" in str(problem.compile())
    assert_form(problem, bound)


def test_the_logistic_bound_is_below_the_lipschitz_bound():
    problem = stated(rr.Logistic(), columns(2), allow_bound=True)
    assert problem.objective(COEF, INTERCEPT) < largest(rr.Logistic(), [0]) + H / np.sqrt(N)


def signed_orderings(weights):
    return np.array(list(itertools.permutations(weights)))[:, None] * reference.sign_patterns(N)


@pytest.mark.parametrize("q", [1, 2, 3])
@pytest.mark.parametrize(
    "loss, extremes",
    [
        (rr.TopK(2), signed_orderings([1, 1, 0, 0, 0])),
        (2 * rr.TopK(2.5), signed_orderings([2, 2, 1, 0, 0])),
        (rr.OWL([4, 3, 1, 1, 0.5]), signed_orderings([4, 3, 1, 1, 0.5])),
        (rr.L1(FRACTIONS), FRACTIONS * reference.sign_patterns(N)),
    ],
    ids=["top-k", "fractional k", "owl", "weighted l1"],
)
def test_a_polyhedral_norm_is_worst_along_an_extreme_point(loss, extremes, q):
    extremes, r = extremes.reshape(-1, N), response(loss) - X @ COEF - INTERCEPT
    lengths = np.linalg.norm(extremes, np.inf if q == 1 else q / (q - 1), axis=1)
    assert_exact(stated(loss, columns(q)), (extremes @ r + H * lengths).max())


@pytest.mark.parametrize("n_fitted", [0, 4, 5])
@pytest.mark.parametrize(
    "loss, length",
    [
        (rr.GroupL2([0, 0, 1, 1, 2]), 3**0.5),
        (rr.GroupL2([0, 0, 1, 1, 2]).dual(), 1),
        (rr.KSupport(2).dual(), 1),
        (rr.Huber(), N**-0.5),
        (rr.Huber(0.5), 0.5 * N**-0.5),
    ],
    ids=repr,
)
def test_the_triangle_inequality_is_attained_even_at_zero_residuals(loss, length, n_fitted):
    r = RESPONSE * (np.arange(N) >= n_fitted)
    problem = rr.Problem(X, X @ COEF + r, loss=loss, uncertainty=columns(2), fit_intercept=False)
    worst = problem.worst_case(COEF)
    assert problem.uncertainty.contains(worst.toarray())
    assert problem.objective(COEF) == approx(loss(r) + length * H)
    assert loss(r - worst.toarray() @ COEF) == approx(loss(r) + length * H)


@given(
    rows=st.lists(st.tuples(st.integers(-50, 50), st.floats(0.1, 9)), min_size=1, max_size=8),
    epsilon=st.floats(0.5, 4),
)
def test_huber_is_the_least_of_its_criterion_over_the_scale(rows, epsilon):
    r, weights = np.array(rows).T

    def criterion(scale):
        clipped = np.minimum(np.abs(r), epsilon * scale)
        return scale / 2 + np.average(clipped * (np.abs(r) - clipped / 2), weights=weights) / scale

    least = minimize_scalar(criterion, bounds=(1e-9, 51), options={"xatol": 1e-9}).fun
    assert rr.Huber(epsilon)(r, weights) == approx(least, abs=1e-6)


def test_a_penalty_under_huber_is_a_set():
    problem = rr.Problem(*reference.data(20), loss=rr.Huber(), penalty=0.1 * rr.L2())
    assert problem.as_robust().solve().objective == approx(problem.solve().objective)


@pytest.mark.parametrize("weights", [None, WHOLE, FRACTIONS], ids=["none", "whole", "fractions"])
@pytest.mark.parametrize("noise", [BOX, BOX + columns(1), columns(2)], ids=["box", "sum", "ℓ2"])
@each_row_loss
def test_no_multipliers_give_a_minorant_above_the_worst_loss(loss, noise, weights):
    model = model_of(stated(loss, noise, sample_weight=weights, allow_bound=True))
    rule, n, rng = model.rule, model.layout.n_rows, np.random.default_rng(0)
    box = rule.lower(cp.Variable(n), cp.Variable(4), 1.0).box
    r, coef = rng.normal(size=n), rng.normal(size=4)
    u = 1.1 * model.loss.subgradient(r)
    for widths in [None] if box is None else [None, rng.random(box.size) / n]:
        line = rule.minorant(u, widths, r, coef)
        for alpha, size in itertools.product([1, 0.5, 0], [0, 1, 1e3]):
            at, x = r + rng.normal(size=n) / 10, size * coef
            norm = (alpha + (1 - alpha) * line.kept) * line.norm(x)
            below = alpha * (line.scale * u @ at + line.gain) + norm - line.cost
            assert below <= rule.value(at, x) * (1 + 1e-12) + 1e-12


@pytest.mark.parametrize("noise", [rr.EntryWise(0.2), rr.RowWise(0.2), 3 * columns(1)], ids=repr)
@pytest.mark.parametrize("loss", ROW_LOSSES[:4], ids=repr)
def test_a_set_alone_is_certified_and_empties_the_fit_at_its_critical_scale(loss, noise):
    X, y = reference.data(24)
    y = y + np.resize([2, -2, 0], 24) > np.median(y) if loss.margin else y
    problem = rr.Problem(X, y, loss=loss, uncertainty=noise)
    above, below = problem.path(problem.critical_scale() * np.array([1.01, 0.95]))
    assert max(above.gap, below.gap) <= 1e-8
    assert not above.coef.any() and below.objective < above.objective


@pytest.mark.parametrize(
    "seed",
    [7050, 7200],
    ids=["squared hinge on wide data", "separable hinge under transport"],
)
@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_hard_random_problems_are_certified(seed):
    assert findings(random_robust_problem(seed)[0]) == ["solved"]


def test_labels_take_no_noise():
    with pytest.raises(rr.SpecificationError, match="holds labels"):
        stated(rr.Hinge(), rr.ResponseNoise(0.1))


@pytest.mark.parametrize(
    "loss, noise, text",
    [
        (rr.Logistic(), rr.EntryWise(0.1), "mean log(1 + exp(−(r − 0.1·‖coef‖₁)))"),
        (rr.Hinge(), rr.RowWise(0.1), "mean (1 − r + 0.1·‖coef‖₂)₊"),
        (rr.Hinge(), rr.FeatureWise(2), "max_k (k·t + √k·2·‖coef‖₁)/n"),
        (rr.Expectile(0.8), rr.FeatureWise(2, rr.L1()), "maxᵢ mean"),
        (rr.TopK(3), rr.FeatureWise(2), "top_3(|r|) + κ·2·‖coef‖₁"),
        (rr.Huber(), rr.FeatureWise(2), "Huber_1.35(r) + (1/√n)·2·‖coef‖₁"),
    ],
)
def test_the_counterpart_is_derived_without_data(loss, noise, text):
    counterpart = rr.compile(loss=loss, uncertainty=noise)
    assert counterpart.exact and text in str(counterpart)
