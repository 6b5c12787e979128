"""Fits on a cluster of worker processes, on loopback."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, Future, LocalCluster
from pytest import approx
from threadpoolctl import threadpool_info, threadpool_limits

import robustreg as rr
from robustreg._data.blocks import BlockData, sources
from robustreg.estimators import GridEdgeWarning, RobustClassifier
from tests import clock

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("blocks")]

X = np.random.default_rng(0).normal(size=(120_000, 4))
y = X[:, 0] + np.random.default_rng(1).standard_t(3, len(X))


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # For its health page.
    options["threads_per_worker"] = 2
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def with_trap(trap):
    """X, whose fifth block calls `trap` when it is read."""

    def block(at):
        if at == 4:
            trap()
        return np.random.default_rng(0).normal(size=(120_000, 4))[10_000 * at :][:10_000]

    return da.concatenate(
        [da.from_delayed(dask.delayed(block)(at), (10_000, 4), float) for at in range(12)]
    )


def until(condition, patience=clock.PATIENCE):
    for _ in range(10 * patience):
        if condition():
            return True
        time.sleep(0.1)
    return False


def test_losing_a_worker_changes_nothing(client, tmp_path):
    def die_once():
        if (tmp_path / "armed").exists():
            (tmp_path / "armed").unlink()
            os._exit(1)

    problem = rr.Problem(with_trap(die_once), y, loss=rr.Quantile(0.8))
    (tmp_path / "armed").touch()
    solution = problem.solve()
    assert not (tmp_path / "armed").exists() and solution.status == "optimal"
    assert solution.objective == approx(problem.replace(X=X).solve().objective, rel=1e-8)


@pytest.mark.parametrize("stop", ["time_limit", "ctrl-c"])
def test_stopping_cancels_the_outstanding_tasks(client, tmp_path, monkeypatch, stop):
    caller, result, limit, awaited = os.getpid(), Future.result, 3600, []
    armed, hanging, waiting = (tmp_path / name for name in ("armed", "hanging", "waiting"))

    def hang():
        if armed.exists():
            hanging.touch()
            if stop == "ctrl-c" and until(waiting.exists):
                os.kill(caller, signal.SIGINT)
            until(lambda: not armed.exists(), 3 * clock.PATIENCE)  # It outlasts the other waits.

    def stopped_while_it_hangs(future, timeout):
        awaited.append(future)  # Otherwise dropping the future would cancel it, too.
        assert until(hanging.exists)
        waiting.touch()
        if stop == "ctrl-c":
            return result(future, timeout)
        assert timeout is not None and 0 < timeout <= limit
        clock.advance(timeout)
        return result(future, 1e-3)  # Any wait ends the same way, since the task cannot finish.

    problem = rr.Problem(with_trap(hang), y)
    monkeypatch.setattr(Future, "result", stopped_while_it_hangs)
    armed.touch()
    try:
        with (
            pytest.raises(KeyboardInterrupt)
            if stop == "ctrl-c"
            else pytest.warns(rr.ConvergenceWarning)
        ):
            problem.solve(time_limit=None if stop == "ctrl-c" else limit)
        assert [future.cancelled() for future in awaited] == [True]
        assert until(
            lambda: not client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
        )
    finally:
        armed.unlink()
    # The next test must find the workers idle.
    assert until(lambda: not any(client.run(lambda dask_worker: dask_worker.active_keys).values()))


def test_an_estimator_is_cross_validated_on_a_client_that_is_set_as_the_scheduler(client):
    model, lazy = RobustClassifier(grid=[0.3, 0.1, 1e-3], cv=2), da.from_array(X, (40_000, -1))
    with dask.config.set(scheduler=client), pytest.warns(GridEdgeWarning):
        assert sources._client() is client
        model.fit(lazy, y > 0)
    assert model.coef_ == approx(RobustClassifier(scale=1e-3).fit(X, y > 0).coef_, abs=1e-3)


@pytest.mark.parametrize("rows", [10_000, 1000])
def test_no_worker_holds_most_of_what_a_pass_collects(client, rows):
    def merged(parts):
        places = [place for part in parts for place in part]
        assert os.getpid() == caller or len(places) <= len(X) / rows / 9
        return places

    caller, data = os.getpid(), BlockData(da.from_array(X, (rows, -1)), y, None, margin=False)
    assert data.run(lambda slab: [slab.position[0]], merged) == list(range(len(X) // rows))


def test_each_task_has_one_blas_thread(client):
    def blas_threads(slab=None):
        return max(pool["num_threads"] for pool in threadpool_info())

    data = BlockData(da.from_array(X, (10_000, -1)), y, None, margin=False)
    assert data.survey.n_rows == len(X)
    client.wait_for_workers(2)

    def allow_two():  # A thread that sets the limit for good owns it for as long as it lives.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(threadpool_limits, 2).result()

    client.run(allow_two)
    assert data.run(blas_threads, max) == 1
    assert set(client.run(blas_threads).values()) == {2}
