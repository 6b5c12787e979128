"""The adversary alone reaches the worst case, for the losses and sets that have a rule."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import linprog

import robustreg as rr
from robustreg.verification._subject import Candidate, Subject

N, COEF = 6, np.array([1.0, -2.0, 0.5])
F = np.array([[0.3, 0.1, 0], [0, 0.2, 0.2]])

# Each with the loss of a prediction z, written out.
ROW_LOSSES = {
    rr.Hinge(): lambda y, z: np.maximum(1 - y * z, 0),
    rr.Logistic(): lambda y, z: np.logaddexp(0, -y * z),
    rr.EpsilonInsensitive(2): lambda y, z: np.maximum(abs(y - z) - 2, 0),
    rr.Quantile(0.95): lambda y, z: np.maximum(0.95 * (y - z), 0.05 * (z - y)),
    rr.Expectile(0.9): lambda y, z: np.where(y > z, 0.9, 0.1) * (y - z) ** 2,
    rr.CustomLoss(lambda r: cp.pos(r) ** 2 + cp.abs(r)): lambda y, z: (
        np.maximum(y - z, 0) ** 2 + abs(y - z)
    ),
}
NORMS = [rr.Huber(), rr.TopK(2), rr.OWL(np.linspace(2, 1, N)), rr.GroupL2([0, 0, 1, 1, 2, 2])]

SETS = [
    rr.FeatureWise(0.5),
    rr.FeatureWise(0.5, rr.Lp(3)) + rr.EntryWise(relative=0.2),
    rr.FeatureWise(2, rr.L1()) + rr.RowWise(0.1),
    rr.FeatureWise(0.5, rr.TopK(2).dual()),
    rr.Covariance(F.T @ F),
    rr.Offset(rr.Covariance(factor=F) + rr.RowWise(0.1)) + rr.EntryWise(0.1),
    rr.Wasserstein(0.2) + rr.RowWise(0.1),
    rr.Wasserstein(0.2, rr.L1(), order=2) + rr.Offset(rr.EntryWise(0.1)),
]


def data(seed):
    return np.random.default_rng(seed).standard_normal((N, 3)), np.resize([1.0, -1.0], N)


def attained(problem, coef=COEF):
    """The loss under the adversary's attack, which must be a member of the set."""
    subject, fit = Subject(problem), Candidate(coef, 0.0)
    found = subject.perturbation(subject.adversary(coef).attack(subject.residuals(fit)))
    assert subject.excess(found) <= 1e-7
    return subject.objective_under(fit, found)


@settings(max_examples=80)
@given(
    seed=st.integers(0, 1000),
    loss=st.sampled_from([*ROW_LOSSES, *NORMS]),
    region=st.sampled_from(SETS),
    weights=st.sampled_from([None, [2, 1, 0, 5, 1, 3], [0.5, 1.2, 0, 2, 1, 0.1]]),
    size=st.sampled_from([0.1, 1, 10]),
)
def test_the_adversary_agrees_with_every_exact_rule(seed, loss, region, weights, size):
    try:
        problem = rr.Problem(*data(seed), loss=loss, uncertainty=region, sample_weight=weights)
        expected = problem.objective(size * COEF)
    except (rr.NoExactCounterpartError, rr.SpecificationError):
        assume(False)
    assert attained(problem, size * COEF) == approx(expected, rel=1e-7)


@pytest.mark.parametrize("loss", ROW_LOSSES, ids=repr)
def test_the_adversary_finds_the_worst_corner_of_a_box_plus_an_l1_ball(loss):
    X, y = data(0)
    corners = 0.7 * np.array(list(itertools.product([-1, 1], repeat=N)))
    moves = corners[:, None] + 1.75 * np.r_[np.eye(N), -np.eye(N)]
    region = rr.EntryWise(0.2) + rr.FeatureWise(0.5, rr.L1())
    expected = ROW_LOSSES[loss](y, X @ COEF + moves).mean(axis=-1).max()
    assert attained(rr.Problem(X, y, loss=loss, uncertainty=region)) == approx(expected, rel=1e-7)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("loss", list(ROW_LOSSES)[:4], ids=repr)
def test_the_transport_program_is_as_good_as_a_linear_program_on_a_grid(loss, order):
    (X, y), budget = data(1), 0.3 * np.linalg.norm(COEF)
    moves = np.r_[0, np.geomspace(0.01, 30, 300), 1e5] * np.array([[1], [-1]])
    values = ROW_LOSSES[loss](y[:, None], (X @ COEF)[:, None] + moves.ravel())
    costs, each = np.tile(abs(moves.ravel()) ** order, N), np.kron(np.eye(N), np.ones(moves.size))
    grid = -linprog(-values.ravel(), [costs], [budget**order], each, np.full(N, 1 / N)).fun
    found = attained(rr.Problem(X, y, loss=loss, uncertainty=rr.Wasserstein(0.3, order=order)))
    assert grid * (1 - 1e-7) <= found <= grid * (1 + 1e-4)


def test_a_wide_covariance_needs_no_semidefinite_program():
    rng = np.random.default_rng(0)
    X, factor = rng.standard_normal((70, 150)), rng.standard_normal((5, 150)) / 10
    problem = rr.Problem(X, X[:, 0], uncertainty=rr.Covariance(factor=factor), penalty=rr.L2())
    assert rr.verify(problem).ok


@pytest.mark.parametrize(
    "loss, region",
    [
        (rr.Hinge(), SETS[1]),
        (rr.Logistic(), SETS[2]),
        (rr.Huber(), SETS[4]),
        (rr.Expectile(0.9), SETS[5]),
        (rr.Logistic(), SETS[6]),
        (rr.EpsilonInsensitive(0.3), SETS[7]),
    ],
    ids=repr,
)
def test_all_five_checks_pass_with_a_fused_penalty_and_an_infinite_weight(loss, region):
    fused = 0.01 * rr.L1().of(np.diff(np.eye(3), axis=0)) + rr.L1([0.01, np.inf, 0.01])
    report = rr.verify(rr.Problem(*data(2), loss=loss, uncertainty=0.2 * region, penalty=fused))
    assert report.ok and report.complete, report
