"""Timing one solver in a process of its own, so that it can be stopped at a cap."""

import math
import multiprocessing
import os
import signal
import statistics
import time
import warnings
from dataclasses import dataclass

from scipy.sparse import issparse
from threadpoolctl import threadpool_limits

_MOST_RUNS = 9

_ENOUGH_SECONDS = 1.0
"""Runs are repeated until this much time has gone, so slow solvers run once."""


@dataclass(frozen=True)
class Timing:
    """`objective` is None if the solver failed, or was stopped after `seconds`."""

    seconds: float
    objective: float | None = None
    failure: str | None = None


def median_seconds(function):
    """The median time of several calls, and the last result."""
    times = []
    while len(times) < _MOST_RUNS and sum(times) < _ENOUGH_SECONDS:
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def timed(solve, work, cap):
    """Time `solve(work)` on one thread, after a small call that takes care of imports and JITs."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=_run, args=(solve, work, theirs))
    child.start()
    theirs.close()
    try:
        ours.recv()  # The warm-up is over.
        if not ours.poll(cap):
            return Timing(cap)
        ours.recv()  # The first run is over, so the rest will not take long.
        return ours.recv()
    except EOFError:
        return Timing(math.nan, failure="failed")
    finally:
        if child.is_alive():
            os.killpg(child.pid, signal.SIGKILL)
        child.join()


def _run(solve, work, pipe):
    os.setpgid(0, 0)  # So that R, too, ends when the cap is reached.
    os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
    warnings.simplefilter("ignore")
    # On few rows an unpenalized peer fails, and classes are separable.
    rows = 2000 if work.share == 0 or work.loss == "logistic" else 100
    density = 0.2 if issparse(work.data[0]) else None
    solve(work.but(rows=rows, columns=25, density=density, design=None))
    answers = []

    def once():
        answers.append(solve(work))
        if len(answers) == 1:
            pipe.send(None)

    with threadpool_limits(1):
        pipe.send(None)
        seconds, _ = median_seconds(once)
    coef, intercept, *own_time = answers[-1]
    if own_time:
        seconds = statistics.median(answer[2] for answer in answers)
    pipe.send(Timing(seconds, work.objective(coef, intercept)))


def short(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def times(ratio):
    return f"{ratio:.0f}×" if ratio >= 10 else f"{ratio:.2g}×"


def spread(values, show=short):
    """The median and the range, as in `12 ms (9 ms to 20 ms)`."""
    return f"{show(statistics.median(values))} ({show(min(values))} to {show(max(values))})"
