"""Ctrl-C and deadlines around compiled solvers, on a clock that the tests set."""

import threading
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

import robustreg as rr
from robustreg._conic import backends

X = np.random.default_rng(0).normal(size=(30, 3))
y = np.sign(X[:, 0] + X[::-1, 1])


def test_ctrl_c_that_osqp_caught_is_raised_again(monkeypatch):
    osqp = pytest.importorskip("osqp")
    solve = osqp.OSQP.solve

    def interrupted(solver, **options):
        result = solve(solver, **options)
        result.info.status = "interrupted"
        result.info.status_val = osqp.SolverStatus.OSQP_SIGINT
        return result

    monkeypatch.setattr(osqp.OSQP, "solve", interrupted)
    with pytest.raises(KeyboardInterrupt):
        rr.Problem(X, y, loss=rr.L1()).solve("osqp")


def test_ctrl_c_that_ecos_caught_is_raised_again(monkeypatch):
    ecos = pytest.importorskip("ecos")
    solve = ecos.solve

    def interrupted(*arguments, **options):
        result = solve(*arguments, **options)
        result["info"]["exitFlag"] = -4  # ECOS_SIGINT
        return result

    monkeypatch.setattr(ecos, "solve", interrupted)
    with pytest.raises(KeyboardInterrupt):
        rr.Problem(X, y).solve("ecos")


def test_work_that_ignores_its_deadline_is_left_behind(monkeypatch):
    ticks, release = count(), threading.Event()
    monkeypatch.setattr(backends, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    try:
        with pytest.raises(TimeoutError):
            backends.within(3, release.wait)
    finally:
        release.set()
    assert next(ticks) == 5  # It gave up at the first reading past the deadline.


@pytest.mark.parametrize("call", ["solve", "path", "critical_scale"])
def test_a_call_that_runs_out_of_time_stops_and_warns(call, monkeypatch):
    def readings(**limit):
        ticks = count()
        problem = rr.Problem(X, y, loss=rr.Quantile(0.5), uncertainty=rr.RowWise(0.05))
        with monkeypatch.context() as patch:
            patch.setattr("time.monotonic", lambda: 100.0 * next(ticks))
            getattr(problem, call)(**limit, **({"n_scales": 3} if call == "path" else {}))
        return next(ticks)

    with pytest.warns(rr.ConvergenceWarning):
        stopped = readings(time_limit=1)
    assert stopped < readings(time_limit=1e9)
