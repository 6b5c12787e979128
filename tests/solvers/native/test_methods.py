"""Each kernel and reduction by itself, on a block, against the same problem written in CVXPY."""

from dataclasses import replace
from functools import cache

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from pytest import approx

import robustreg as rr
from robustreg.problem import model_of
from robustreg.solvers.native._kernels.augmented_lagrangian import AugmentedLagrangian
from robustreg.solvers.native._kernels.barrier_newton import BarrierNewton
from robustreg.solvers.native._kernels.fista import Fista
from robustreg.solvers.native._kernels.frisch_newton import FrischNewton
from robustreg.solvers.native._linear import Saddle, StiffSaddle
from robustreg.solvers.native._method import Budget, Iterate, Kernel
from robustreg.solvers.native._outer.standard import Standard
from robustreg.solvers.native._reductions.compressed import Compressed
from robustreg.solvers.native._reductions.folded import Folded
from robustreg.solvers.native._reductions.proximal_newton import ProximalNewton
from robustreg.solvers.native._table import TABLE, Relay, methods_for

LOSSES = {
    "l2": (rr.L2() / 10, lambda r, y: cp.norm2(r) / 10),
    "squared": (rr.SquaredError(), lambda r, y: cp.mean(r**2) / 2),
    "quantile": (rr.Quantile(0.3), lambda r, y: cp.mean(cp.maximum(0.3 * r, -0.7 * r))),
    "tube": (rr.EpsilonInsensitive(0.4), lambda r, y: cp.mean(cp.pos(cp.abs(r) - 0.4))),
    "hinge": (rr.Hinge(), lambda r, y: cp.mean(cp.pos(cp.multiply(y, r)))),
    "logistic": (rr.Logistic(), lambda r, y: cp.mean(cp.logistic(cp.multiply(y, r) - 1))),
    "expectile": (
        rr.Expectile(0.8),
        lambda r, y: cp.mean(0.8 * cp.pos(r) ** 2 + 0.2 * cp.neg(r) ** 2),
    ),
    "huber": (
        rr.Huber(1.35),
        lambda r, y: (
            cp.norm2(r - (o := cp.Variable(len(y)))) / len(y) ** 0.5 + 1.35 * cp.mean(cp.abs(o))
        ),
    ),
}
PENALTIES = {
    "l1": (rr.L1(), cp.norm1),
    "groups": (rr.GroupL2([0, 0, 0, 1, 1, 1]), lambda c: cp.norm2(c[:3]) + cp.norm2(c[3:])),
}


def data(loss, n_rows):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, 6)) * [1, 2, 1, 0.5, 1, 1] + 1
    y = X[:, :2] @ [2, -1] + rng.standard_t(3, n_rows)
    return X, np.sign(y) if loss in ("hinge", "logistic") else y


def standard(loss, penalty, n_rows):
    """The model, its standard form, and the block of all its features."""
    declared = {"loss": LOSSES[loss][0], "penalty": 0.05 * PENALTIES[penalty][0]}
    model = model_of(rr.Problem(*data(loss, n_rows), **declared))
    form = Standard(model)
    return model, form, form.block(np.arange(6))


@cache
def optimum(loss, penalty, n_rows):
    (X, y), coef = data(loss, n_rows), cp.Variable(6)
    objective = LOSSES[loss][1](y - X @ coef - cp.Variable(), y) + 0.05 * PENALTIES[penalty][1](
        coef
    )
    return cp.Problem(cp.Minimize(objective)).solve(solver="CLARABEL")


def started(method, block):
    start, budget = Iterate(np.zeros(7), np.zeros(len(block.y))), Budget(300, np.inf)
    if issubclass(method, Kernel):
        return method(block.formed(), start, budget)
    return method(block, start, budget, Relay)


TAKES = {
    Folded: ["quantile", "tube", "hinge"],
    Compressed: ["l2", "squared"],
    ProximalNewton: ["logistic", "expectile", "huber"],
    FrischNewton: ["quantile", "tube", "hinge"],
    BarrierNewton: ["quantile", "tube", "hinge", "huber"],
    Fista: ["l2", "squared"],
    AugmentedLagrangian: ["l2", "squared", "logistic", "expectile", "huber"],
}


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("method", TABLE, ids=lambda method: method.__name__)
def test_a_method_finds_the_optimum_or_refuses_the_block(method, loss, penalty):
    n_rows = 1700 if method is Folded else 80
    model, form, block = standard(loss, penalty, n_rows)
    if loss not in TAKES[method] or (method is FrischNewton and penalty != "l1"):
        with pytest.raises(TypeError, match=f"{method.__name__} needs"):
            started(method, block)
        return
    running = started(method, block)
    assert running.advance(1e-2).error <= 1e-2
    found = running.advance(1e-9)
    assert found.error <= 1e-9
    assert model.objective(form.point(found.x)) == approx(optimum(loss, penalty, n_rows), rel=2e-7)
    # The dual vector is right too: it balances the intercept, and pays for the penalty.
    g = found.u @ block.A
    assert (g[0], g @ found.x) == approx((0, block.penalty(found.x)), abs=1e-6 * n_rows)


@pytest.mark.parametrize(
    "loss, penalty, n_rows, expected",
    [
        ("quantile", "l1", 80, [FrischNewton]),
        ("hinge", "groups", 80, [BarrierNewton]),
        ("quantile", "groups", 1700, [Folded]),
        ("l2", "l1", 80, [Compressed]),
        ("squared", "l1", 10, [Fista, AugmentedLagrangian]),
        ("logistic", "l1", 80, [ProximalNewton, AugmentedLagrangian]),
        ("huber", "l1", 80, [ProximalNewton, BarrierNewton]),
        ("expectile", "l1", 5, [AugmentedLagrangian]),
    ],
)
def test_the_table_chooses_by_traits_and_shape(loss, penalty, n_rows, expected):
    assert methods_for(standard(loss, penalty, n_rows)[2]) == expected


def test_a_block_that_no_kernel_takes_is_refused():
    block = standard("l2", "l1", 80)[2]
    with pytest.raises(TypeError, match="No kernel"):
        methods_for(replace(block, penalty=replace(block.penalty, norm=rr.Lp(3))))


@pytest.mark.parametrize(
    "shape, density", [((30, 8), 1), ((8, 30), 1), ((900, 500), 0.004), ((300, 600), 0.004)]
)
def test_the_saddle_system_is_solved_in_every_shape(shape, density):
    rng = np.random.default_rng(0)
    Z = sp.random_array(shape, density=density, format="csc", random_state=0)
    Z = Z.toarray() if density == 1 else Z
    (theta, b), (E, c) = (rng.uniform(0.1, 2, (2, size)) for size in shape)
    u, w = Saddle(Z, theta, E).solve(b, c)
    assert np.r_[theta * u + Z @ w, Z.T @ u - E * w] == approx(np.r_[b, c], rel=1e-9)


def test_a_few_rows_do_not_hide_the_others_from_the_stiff_system():
    """Two rows with no Θ are constraints, and the whole system is then well conditioned."""
    rng = np.random.default_rng(0)
    Z, b, c, E = rng.normal(size=(30, 5)), rng.normal(size=30), rng.normal(size=5), np.arange(5.0)
    theta = np.r_[np.ones(28), 1e-18, 1e-18]
    expected = np.linalg.solve(np.block([[np.diag(theta), Z], [Z.T, -np.diag(E)]]), np.r_[b, c])
    assert np.hstack(StiffSaddle(Z, theta, E).solve(b, c)) == approx(expected, rel=1e-9)


def test_proximal_newton_finishes_a_huber_fit_with_many_free_sparse_columns(monkeypatch):
    rng = np.random.default_rng(0)
    X = sp.random(4000, 420, 0.01, "csc", random_state=rng, data_rvs=rng.standard_normal)
    y = X @ rng.normal(0, 0.3, 420) + rng.standard_t(3, 4000)
    monkeypatch.setattr(BarrierNewton, "_step", lambda *_: pytest.fail("It handed over."))
    assert rr.Problem(X, y, loss=rr.Huber()).solve("native").status == "optimal"


def test_proximal_newton_hands_over_when_it_crawls_after_one_lucky_estimate(monkeypatch):
    """Each step gains far more than the first estimate left, and far less than its own does."""
    model, form, block = standard("huber", "l1", 80)
    start, steps = Iterate(np.zeros(7), np.zeros(80)), []

    def crawl(method, target):
        method.budget.used += 1
        steps.append(replace(start, error=0.1 if steps else 1e-7))
        return steps[-1], block.objective(start.x) * (1 - 1e-5 * len(steps))

    monkeypatch.setattr(ProximalNewton, "_step", crawl)
    found = Relay(block, start, Budget(300, np.inf)).advance(1e-9)
    assert 1 < len(steps) < 10
    assert model.objective(form.point(found.x)) == approx(optimum("huber", "l1", 80), rel=2e-7)


def test_a_kernel_stalls_on_a_point_whose_low_error_is_refuted(monkeypatch):
    """One step finds a lower objective. All the others return to the first point."""
    block, steps = standard("quantile", "l1", 80)[2], []
    first = Iterate(np.zeros(7), np.zeros(80), error=1e-7)

    def cycle(method, target):
        method.budget.used += 1
        is_lower = len(steps) == 1
        steps.append(replace(first, error=0.1) if is_lower else first)
        return steps[-1], block.objective(first.x) * (1 - 1e-3 * is_lower)

    monkeypatch.setattr(FrischNewton, "_step", cycle)
    kernel = started(FrischNewton, block)
    kernel.advance(1e-9)
    assert kernel.has_stalled and len(steps) < 30


def test_a_rough_point_meets_a_loose_target_whatever_its_objective(monkeypatch):
    """To choose features by, a kernel zeroes small entries. That may raise the objective much."""
    block = standard("quantile", "l1", 80)[2]
    rough = Iterate(np.zeros(7), np.zeros(80), error=1e-4)
    monkeypatch.setattr(FrischNewton, "_step", lambda *_: (rough, 1.3 * block.objective(rough.x)))
    kernel = started(FrischNewton, block)
    assert kernel.advance(1e-3) is rough and not kernel.has_stalled
