import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from unittest.mock import patch

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import robustreg as rr
from robustreg._support.limits import Limit
from robustreg._support.parallel import run_all
from robustreg._support.threads import one_blas_thread
from robustreg.estimators import StructuredQuantileRegressor, bootstrap

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 6))
y = X[:, 0] - 2 * X[:, 1] + rng.standard_t(3, 200)


def blas_threads(task=None):
    return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


def test_results_come_in_the_order_of_the_tasks():
    done = [threading.Event() for _ in range(4)]

    def last_first(task):
        if task < 3:
            done[task + 1].wait()
        done[task].set()
        return task

    with joblib.parallel_config(backend="threading", n_jobs=4):
        assert run_all(last_first, range(4)) == [0, 1, 2, 3]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_backend_that_cannot_stream_its_results_will_do():
    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        assert run_all(abs, [-1, 2, -3], progress=True) == [1, 2, 3]


def test_tasks_get_one_blas_thread_and_the_caller_gets_its_own_back():
    with threadpool_limits(2), joblib.parallel_config(backend="threading"):
        assert run_all(blas_threads, range(4), n_jobs=2) == [1] * 4
        assert run_all(blas_threads, [0]) == [2]


def test_a_task_keeps_one_blas_thread_when_an_earlier_one_ends():
    def on(worker, function, *arguments):
        return worker.submit(function, *arguments).result()

    # A living thread that has set OpenBLAS may be the only one that can, so this one ends at once.
    with ThreadPoolExecutor(1) as brief:
        two = on(brief, threadpool_limits, 2)
    with ThreadPoolExecutor(1) as earlier, ThreadPoolExecutor(1) as later:
        first, second = ExitStack(), ExitStack()
        on(earlier, first.enter_context, one_blas_thread())
        on(later, second.enter_context, one_blas_thread())
        on(earlier, first.close)
        during = on(later, blas_threads)
        on(later, second.close)
        after = blas_threads()
    with ThreadPoolExecutor(1) as brief:
        on(brief, two.restore_original_limits)
    assert (during, after) == (1, 2)


def test_ignoring_limits_reaches_the_workers():
    with joblib.parallel_config(backend="threading", n_jobs=2):
        assert run_all(Limit(1, "", "").allows, [2, 2]) == [False, False]
        with rr.ignore_limits():
            assert run_all(Limit(1, "", "").allows, [2, 2]) == [True, True]


def test_a_bar_shows_only_when_asked_for(capsys):
    run_all(abs, [1, 2])
    assert not capsys.readouterr().err
    run_all(abs, [1, 2], progress=True, label="sizes")
    assert "sizes: 100%" in capsys.readouterr().err


def test_a_plain_loop_does_not_load_joblib():
    code = (
        "import sys; from robustreg._support.parallel import run_all; run_all(abs, [1]); "
        "sys.exit('joblib' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.fixture(scope="module")
def client():
    import dask
    from distributed import Client, LocalCluster

    # Dask would give its workers one BLAS thread itself. Workers started in other ways have more.
    threads = {"OPENBLAS_NUM_THREADS": "2"}
    loopback = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    # Without a dashboard the scheduler still serves its health, and needs a free port for that.
    loopback["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        patch.dict(os.environ, threads),
        dask.config.set({"distributed.nanny.pre-spawn-environ": threads}),
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,
    ):
        yield client


def tasks_done(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


@pytest.mark.slow
@pytest.mark.xdist_group("cluster")
def test_a_cluster_gives_the_serial_results(client):
    def everything():
        curve = StructuredQuantileRegressor(grid=9, min_ratio=1e-2).fit(X, y).cv_curve_
        return curve.losses, bootstrap(
            StructuredQuantileRegressor(alpha=0.02), X, y, n_resamples=600
        ).coefs

    serial, before = everything(), tasks_done(client)
    with joblib.parallel_config(backend="dask"):
        spread = everything()
    assert all(done > before[worker] for worker, done in tasks_done(client).items())
    for ours, theirs in zip(serial, spread, strict=True):
        np.testing.assert_allclose(theirs, ours, rtol=1e-12, atol=1e-14)


@pytest.mark.slow
@pytest.mark.xdist_group("cluster")
def test_a_clusters_workers_use_one_blas_thread(client):
    assert set(client.run(blas_threads).values()) == {2}
    with joblib.parallel_config(backend="dask"):
        assert run_all(blas_threads, range(6)) == [1] * 6


@pytest.mark.slow
@pytest.mark.xdist_group("cluster")
def test_a_bootstrap_survives_the_loss_of_a_worker(client):
    from distributed import WorkerPlugin

    class DiesAtWork(WorkerPlugin):
        """Ends the process of one worker as it starts on its third task."""

        def __init__(self, pid):
            self.pid, self.started = pid, 0

        def transition(self, key, start, finish, **details):
            self.started += finish == "executing"
            if self.started == 3 and os.getpid() == self.pid:
                os._exit(1)

    model, victim = StructuredQuantileRegressor(alpha=0.02), min(client.run(os.getpid).values())
    serial = bootstrap(model, X, y, n_resamples=2500)
    client.register_plugin(DiesAtWork(victim))
    with joblib.parallel_config(backend="dask"):
        spread = bootstrap(model, X, y, n_resamples=2500)
    client.wait_for_workers(2, timeout=60)
    assert victim not in client.run(os.getpid).values()
    np.testing.assert_allclose(spread.coefs, serial.coefs, rtol=1e-12, atol=1e-14)
