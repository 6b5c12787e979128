"""What the native solver takes, how it stops, and what it does not allocate."""

import _thread
import tracemalloc
import weakref

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from pytest import approx

import robustreg as rr
from robustreg.norms._jacobian import Factor
from robustreg.norms._norm import AbsoluteNorm
from robustreg.solvers import native
from robustreg.solvers.native._linear import Saddle

rng = np.random.default_rng(0)
X = rng.standard_normal((60, 200))
y = X[:, :4] @ [2, -1, 1, 3] + rng.standard_normal(60)
PROBLEMS = {
    "linear": rr.Problem(X, y, loss=rr.Quantile(0.3), penalty=0.03 * rr.L1()),
    "smooth": rr.Problem(X, y, uncertainty=rr.Cardinality(30, 1.5)),
    "hybrid": rr.Problem(X, y, loss=rr.Quantile(0.3), penalty=0.05 * rr.KSupport(3)),
}


@pytest.mark.parametrize(
    "arguments, named",
    [
        ({"loss": rr.Lp(3)}, r"loss Lp\(3.*no prox"),
        ({"penalty": rr.Lp(3)}, r"regularizer Lp\(3.*Jacobian"),
        ({"loss": rr.CustomLoss(cp.huber)}, "loss CustomLoss.*no linear pieces and no prox"),
        ({"uncertainty": rr.RowWise(0.1), "loss": rr.Lp(3)}, r"not loss plus penalty.*Lp\(3"),
        ({"constraints": lambda coef: [cp.log_sum_exp(coef) <= 1]}, "constraints.*exponential"),
    ],
)
def test_what_is_missing_is_named_and_auto_goes_conic(arguments, named):
    problem = rr.Problem(X[:, :5], y, **arguments)
    with pytest.raises(rr.SpecificationError, match=named):
        problem.solve("native")
    assert problem.solve().solver == "clarabel"


@pytest.mark.filterwarnings("ignore::robustreg.ConvergenceWarning")
@pytest.mark.parametrize("name", PROBLEMS)
def test_more_steps_do_not_lose_what_fewer_had_found(name):
    found = np.array([PROBLEMS[name].solve(max_iter=steps).objective for steps in range(1, 50)])
    # A step that is cut short yields a point that a longer run passes over, so not exactly.
    assert (found <= 1.05 * np.minimum.accumulate(found)).all()


def test_an_option_that_is_not_its_own_is_refused():
    with pytest.raises(rr.SpecificationError, match="tol_feas"):
        PROBLEMS["linear"].solve("native", tol_feas=1e-3)


@pytest.mark.parametrize(
    "loss, uncertainty",
    [
        (rr.Quantile(0.8), rr.EntryWise(0.05) + rr.ResponseNoise(1.0)),
        (rr.Quantile(0.5), rr.EntryWise(0.01, relative=0.05)),
        (rr.L1(), rr.RowWise(np.linspace(0, 0.2, 60))),
        (rr.SquaredError(), rr.FeatureWise(1.0) + rr.NormCoupled(rr.L2(), 0.5)),
    ],
    ids=repr,
)
def test_robust_problems_that_compile_to_a_penalty_are_native(loss, uncertainty):
    problem = rr.Problem(X[:, :20], y, loss=loss, uncertainty=uncertainty)
    best = problem.compile().to_cvxpy().problem.solve(solver="CLARABEL")
    assert problem.solve("native").objective == approx(best, rel=1e-6)


@pytest.mark.parametrize("limit", [{"max_iter": 2}, {"time_limit": 1e-6}], ids=str)
@pytest.mark.parametrize("name", PROBLEMS)
def test_an_early_stop_is_inaccurate_with_a_true_gap(name, limit):
    problem = PROBLEMS[name]
    with pytest.warns(rr.ConvergenceWarning):
        early = problem.solve(**limit)
    assert (early.solver, early.status) == ("native", "inaccurate")
    assert early.objective == approx(problem.objective(early.coef, early.intercept))
    assert early.objective * (1 - early.gap) <= problem.solve().objective <= early.objective


def test_an_outlier_does_not_make_an_early_stop_look_optimal():
    problem = PROBLEMS["linear"].replace(y=np.r_[1e13, y[1:]])
    with pytest.warns(rr.ConvergenceWarning):
        assert problem.solve(max_iter=1).status == "inaccurate"
    assert problem.solve().coef == approx(
        problem.replace(y=np.r_[99, y[1:]]).solve().coef, abs=1e-7
    )


@pytest.mark.filterwarnings("ignore::robustreg.ConvergenceWarning")
def test_a_tolerance_out_of_reach_does_not_leave_the_fit_to_a_clipped_y():
    features = np.c_[np.random.default_rng(0).normal(size=(300, 3)), np.arange(300) < 20]
    response = features @ [1, 1, 0, 1e4] + np.random.default_rng(1).normal(size=300)
    problem = rr.Problem(features, response, loss=rr.Quantile(0.5), penalty=1e-6 * rr.L2())
    assert problem.solve(tol=1e-16).objective == approx(problem.solve().objective, rel=1e-7)


@pytest.mark.parametrize("name", PROBLEMS)
def test_ctrl_c_stops_within_a_step_and_leaves_the_problem_usable(name, monkeypatch):
    steps, factorize = [], Saddle.__init__

    def interrupted(*arguments):
        steps.append(_thread.interrupt_main())
        factorize(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Saddle, "__init__", interrupted)
        PROBLEMS[name].solve()
    assert len(steps) <= 1
    assert PROBLEMS[name].solve().status == "optimal"


def test_an_interior_point_goes_on_where_the_proximal_solver_stops(monkeypatch, capsys):
    least = PROBLEMS["linear"].solve()
    monkeypatch.setattr(native, "_MOST_STEPS", 1)
    found = PROBLEMS["linear"].solve("native", verbose=True)
    assert "Going on with an interior point" in capsys.readouterr().out
    assert found.status == "optimal" and found.objective == approx(least.objective, rel=1e-8)
    assert np.array_equal(found.support, least.support)


def test_auto_goes_on_with_clarabel_but_native_never_does(monkeypatch):
    monkeypatch.setattr(native, "_MOST_STEPS", 1)
    monkeypatch.setattr("robustreg.solvers.interior._solver._MOST_STEPS", 1)
    assert PROBLEMS["linear"].solve().solver == "clarabel"
    with pytest.warns(rr.ConvergenceWarning):
        assert PROBLEMS["linear"].solve("native").solver == "native"


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_warm_start_saves_steps_and_a_bad_one_does_no_harm(name, capsys):
    def steps_and_objective(start):
        objective = PROBLEMS[name].solve(warm_start=start, verbose=True).objective
        return int(capsys.readouterr().out.split(" Newton")[-2].split()[-1]), objective

    cold, best = steps_and_objective(None)
    warm, again = steps_and_objective(PROBLEMS[name].solve())
    assert warm < cold and again == approx(best, rel=1e-8)
    assert steps_and_objective(1e6 * rng.standard_normal(200))[1] == approx(best, rel=1e-8)


@pytest.mark.parametrize("name", PROBLEMS)
def test_cvxpy_is_not_on_the_native_path(name, monkeypatch):
    monkeypatch.setattr(cp.Variable, "__init__", lambda *_, **__: pytest.fail("CVXPY was used"))
    assert PROBLEMS[name].replace(y=y + 1).solve().status == "optimal"


def test_a_new_norm_joins_with_its_prox_and_jacobian():
    class Halves(AbsoluteNorm):
        """‖x‖₁/2, as if it were new."""

        _has_jacobian = True

        def _form(self, x):
            return cp.norm1(x) / 2, []

        def _value(self, x):
            return np.abs(x).sum() / 2

        def _restrict(self, chosen, size):
            return self

        def _prox_factor(self, v, step):
            x = np.sign(v) * np.maximum(np.abs(v) - step / 2, 0)
            return x, Factor.diagonal(np.flatnonzero(x))

    solution = PROBLEMS["linear"].replace(penalty=0.06 * Halves()).solve("native")
    assert solution.objective == approx(PROBLEMS["linear"].solve().objective, rel=2e-8)


@pytest.mark.parametrize("penalty", [None, rr.L1()], ids=repr)
def test_the_copy_of_x_is_freed_without_waiting_for_the_collector(penalty):
    problem = rr.Problem(X[:, :9], y, loss=rr.Quantile(0.3), penalty=penalty)
    copy = weakref.ref(problem.X)
    problem.solve()
    del problem
    assert copy() is None


def peak_bytes(function):
    tracemalloc.start()
    try:
        assert function().status == "optimal"
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("loss", [rr.L2(), rr.Quantile(0.7)], ids=repr)
@pytest.mark.parametrize("shape", [(30_000, 40), (100, 12_000)], ids=str)
def test_memory_stays_within_twice_x_beside_the_callers_copy(shape, loss):
    A = np.random.default_rng(1).standard_normal(shape)
    b = A[:, :3].sum(axis=1) + np.random.default_rng(2).standard_normal(len(A))
    problem = rr.Problem(A, b, loss=loss, penalty=rr.L1())
    penalty = 0.6 * problem.critical_scale() * rr.L1()
    assert peak_bytes(lambda: rr.Problem(A, b, loss=loss, penalty=penalty).solve()) < 2 * A.nbytes


@pytest.mark.parametrize("loss", [rr.L2(), rr.Quantile(0.7)], ids=repr)
def test_a_sparse_matrix_is_never_made_dense(loss):
    A = sp.random_array((2000, 10_000), density=0.003, format="csr", random_state=0)
    b = 20 * A[:, :5].sum(axis=1) + np.random.default_rng(0).standard_normal(2000)
    problem = rr.Problem(A, b, loss=loss, penalty=rr.GroupL2(np.arange(10_000) // 2))
    problem = problem.replace(penalty=0.8 * problem.critical_scale() * problem.penalty)
    assert peak_bytes(problem.solve) < 8 * 2000 * 10_000 / 10


@pytest.mark.parametrize("loss", [rr.SquaredError(), rr.Expectile(0.5)], ids=repr)
def test_a_path_that_ends_at_scale_zero_ends_at_the_fit_with_no_set(loss):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(50, 6))
    plain = rr.Problem(X, X[:, 0] + rng.normal(size=50), loss=loss)
    last = plain.replace(uncertainty=rr.FeatureWise(1.0)).path([1, 0])[1]
    assert last.status == "optimal"
    assert last.objective == pytest.approx(plain.solve().objective, rel=1e-7)
