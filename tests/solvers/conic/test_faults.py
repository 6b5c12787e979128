"""Each fault ends in a clear error or an honest status, and leaves the problem usable."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx

import robustreg as rr
from robustreg._conic import conic
from robustreg.solvers._program import ConicProgram
from tests import clock, reference

X, y = reference.data(40)
each_solver = pytest.mark.parametrize("solver", ["clarabel", "scs"])


@pytest.fixture(params=[None, lambda coef: [cp.sum(coef) <= -2]], ids=["certified", "constrained"])
def problem(request):
    return rr.Problem(X, y, uncertainty=rr.RowWise(0.1), constraints=request.param)


@pytest.mark.parametrize(
    "solver, limit", [("clarabel", {"max_iter": 2}), ("scs", {"max_iters": 5})]
)
def test_a_solver_that_is_stopped_early_is_not_called_optimal(problem, solver, limit):
    with pytest.warns(rr.ConvergenceWarning):
        stopped = problem.solve(solver, **limit)
    best = problem.solve(solver)
    assert (stopped.status, best.status) == ("inaccurate", "optimal")
    assert stopped.objective * (1 - stopped.gap) <= best.objective


@each_solver
def test_running_out_of_time_returns_the_best_point_so_far(problem, solver):
    with pytest.warns(rr.ConvergenceWarning):
        solution = problem.solve(solver, time_limit=1e-9)
    assert solution.objective == approx(problem.objective(solution.coef, solution.intercept))


@pytest.mark.parametrize("solver, option", [("clarabel", "time_limit"), ("scs", "time_limit_secs")])
def test_a_solver_is_told_how_much_time_is_left(solver, option, monkeypatch):
    given, run, build = [], conic.run, ConicProgram.__init__

    def slowly_built(*arguments, **options):
        clock.advance(100)
        build(*arguments, **options)

    def recorded(*arguments, **options):
        given.append(options[option])
        return run(*arguments, **options)

    monkeypatch.setattr(ConicProgram, "__init__", slowly_built)
    monkeypatch.setattr(conic, "run", recorded)
    rr.Problem(X, y).solve(solver, time_limit=1000)
    assert given[0] == approx(900, abs=0.01)


def test_a_solver_that_fails_raises(problem, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(conic, "run", lambda *arguments, **options: cp.SOLVER_ERROR)
        with pytest.raises(rr.SolverError):
            problem.solve("clarabel")
    assert problem.solve("clarabel").status == "optimal"


def test_a_solver_that_calls_a_wrong_point_optimal_is_not_believed(problem, monkeypatch):
    honest = ConicProgram.point
    monkeypatch.setattr(
        ConicProgram, "point", lambda self: type(p := honest(self))(1.1 * p.coef, p.level)
    )
    with pytest.warns(rr.ConvergenceWarning):
        assert problem.solve("clarabel").status == "inaccurate"


def test_nearly_collinear_columns_under_constraints_are_not_taken_on_trust():
    # Clarabel calls a fit optimal that ignores the difference of the first two columns.
    A = np.c_[X[:, 1], X[:, 1] + 1e-11 * X[:, 0], X[:, 2]]
    with pytest.warns(rr.ConvergenceWarning):
        solution = rr.Problem(A, y, constraints=lambda coef: [coef[2] >= 0]).solve()
    assert solution.status == "inaccurate"


@each_solver
@pytest.mark.parametrize(
    "arguments",
    [
        {"constraints": lambda coef: [coef >= 1, cp.sum(coef) <= 1]},
        {"constraints": lambda coef: [coef >= 1e-12, cp.sum(coef) <= 1e-12]},
        {"constraints": lambda coef: [cp.norm2(coef) <= 1], "bounds": (1, None)},
        {"uncertainty": rr.Polytope([[1, 1, 1, 0]], [1]), "bounds": (1, None)},
        {"penalty": rr.Atomic([[1, -1, 1, 1]]), "bounds": (1, None)},
    ],
)
def test_infeasible_problems_say_so(solver, arguments):
    with pytest.raises(rr.InfeasibleError):
        rr.Problem(X, y, **arguments).solve(solver)


@pytest.mark.parametrize(
    "constraints, complaint",
    [
        (lambda coef: [cp.norm2(coef) >= 1], "not convex"),
        (lambda coef: [coef == cp.Variable(4, boolean=True)], "continuous"),
        (lambda coef: [coef["age"] >= 0], "raised"),
        (lambda coef: [True], "True"),
        (lambda: [], "TypeError"),
        ([], "function"),
    ],
)
def test_unusable_constraints_are_named(constraints, complaint):
    with pytest.raises(rr.SpecificationError, match=f"constraints.*{complaint}"):
        rr.Problem(X, y, constraints=constraints).solve()


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        ({"solver": "gurobbi"}, "clarabel"),
        ({"tol": 0}, "tol"),
        ({"time_limit": -1}, "time_limit"),
        ({"solver": "clarabel", "max_iterations": 5}, "max_iterations"),
        ({"solver": "clarabel", "max_iter": "many"}, "max_iter"),
        ({"solver": "clarabel", "direct_solve_method": "guess"}, "direct_solve_method"),
        ({"solver": "scs", "max_iterations": 5}, "max_iterations"),
        ({"solver": "scipy", "time_limit": 5}, "time_limit"),
    ],
)
def test_unusable_settings_are_named(arguments, complaint):
    with pytest.raises(rr.SpecificationError, match=complaint):
        rr.Problem(X, y).solve(**arguments)


def test_a_solver_that_lacks_the_cones_says_so():
    with pytest.raises(rr.SolverError, match="highs cannot solve"):
        rr.Problem(X, y).solve("highs")


def test_threads_may_share_a_problem_and_its_declarations():
    region, data = rr.ConvexCoupled(reference.entropic), reference.data(600)
    shared = rr.Problem(*data, uncertainty=region, penalty=rr.CustomNorm(reference.fused))
    with ThreadPoolExecutor(4) as pool:
        found = list(
            pool.map(lambda solver: shared.solve(solver).objective, ["clarabel", "scs"] * 2)
        )
    assert found == approx([shared.solve().objective] * 4)
    with pytest.raises(KeyboardInterrupt):  # SCS has given the signal back.
        signal.raise_signal(signal.SIGINT)


INTERRUPTED = """
import ctypes, os, signal, sys, threading, time, clarabel, numpy as np, robustreg as rr

solver, moment = sys.argv[1:]
signal.signal(signal.SIGINT, signal.default_int_handler)
handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
pythons, forever = handler(signal.SIGINT), threading.Event()

def press_ctrl_c():
    # Compiled code calls this. It never returns, unless the solver is to catch the signal itself.
    if moment == "iterating" and solver == "scs":
        return signal.raise_signal(signal.SIGINT)
    if threading.current_thread() is threading.main_thread():
        os._exit(2)  # There, compiled code would keep Python from seeing the signal.
    while handler(signal.SIGINT) != pythons:
        time.sleep(0.01)
    signal.raise_signal(signal.SIGINT)
    forever.wait()

class Clarabel:
    def __init__(self, *problem, make=clarabel.DefaultSolver):
        if moment == "starting":
            press_ctrl_c()
        real = make(*problem)
        real.set_termination_callback(lambda progress: press_ctrl_c())
        self.solve, self.set_termination_callback = real.solve, lambda callback: None

class Log:
    def write(self, text):  # SCS prints its banner before it factorizes, and then a table.
        if ("Splitting Conic Solver" if moment == "starting" else "pri res") in text:
            press_ctrl_c()

    def flush(self):
        pass

clarabel.DefaultSolver, sys.stdout = Clarabel, Log()
X = np.random.default_rng(0).normal(size=(200, 20))
try:
    rr.Problem(X, X[:, 0] ** 2, loss=rr.L1(), penalty=rr.L1()).solve(solver, verbose=True)
except KeyboardInterrupt:
    os._exit(0)
os._exit(1)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("moment", ["starting", "iterating"])
@each_solver
def test_ctrl_c_is_felt_before_the_solver_is_done(solver, moment):
    command = [sys.executable, "-c", INTERRUPTED, solver, moment]
    subprocess.run(command, check=True, timeout=clock.PATIENCE)
