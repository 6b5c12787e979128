"""Running independent tasks: in a plain loop, on local cores, or on a cluster, through joblib."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache, partial
from numbers import Integral
from typing import Any, TypeVar

from tqdm import tqdm

from robustreg._base import limits
from robustreg._base.arguments import flag
from robustreg._base.extras import needs
from robustreg._base.text import brief
from robustreg.errors import SpecificationError

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")


def run_all(
    function: Callable[[Task], Outcome],
    tasks: Iterable[Task],
    *,
    n_jobs: int | None = None,
    progress: bool = False,
    label: str = "",
) -> list[Outcome]:
    """`[function(task) for task in tasks]`, on `n_jobs` workers, with a bar if `progress` is set.

    With `n_jobs=None` an enclosing `joblib.parallel_config` decides. A task must carry its own
    seed. Warnings do not come back from other processes, so return what the user should hear.

    Examples
    --------
    >>> run_all(abs, [-1, 2, -3])
    [1, 2, 3]
    """
    tasks, hidden = list(tasks), not flag(progress, "progress")
    outcomes = _outcomes(function, tasks, job_count(n_jobs))
    return list(outcomes if hidden else tqdm(outcomes, desc=label, total=len(tasks)))


def job_count(n_jobs: Any) -> int | None:
    """Check the argument `n_jobs`."""
    if n_jobs is None:
        return None
    if isinstance(n_jobs, Integral) and not isinstance(n_jobs, bool) and n_jobs != 0:
        return int(n_jobs)
    raise SpecificationError(
        f"n_jobs is {brief(n_jobs)}. Give a number of workers, -1 for all cores, or None."
    )


def _outcomes(
    function: Callable[[Task], Outcome], tasks: list[Task], n_jobs: int | None
) -> Iterable[Outcome]:
    if n_jobs is None and "joblib" not in sys.modules:  # Then nobody can have configured it.
        return map(function, tasks)
    with needs("sklearn", "Running in parallel"):
        import joblib

        if joblib.effective_n_jobs(n_jobs) == 1:
            return map(function, tasks)
    # The data stays inside the callable. joblib would scatter it to one Dask worker if it were an
    # argument, and scattered data cannot be recomputed when that worker is lost.
    calls = (partial(_on_worker, function, task, limits._enforced.get()) for task in tasks)
    return joblib.Parallel(n_jobs, return_as="generator")(joblib.delayed(call)() for call in calls)


def _on_worker(function: Callable[[Task], Outcome], task: Task, is_limited: bool) -> Outcome:
    with _single_thread.held(), nullcontext() if is_limited else limits.ignore_limits():
        return function(task)


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> Any:
    """The process's BLAS libraries. Finding them is slow, and only an import can add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _SingleThread:
    """Keeps BLAS to one thread while any task runs.

    The setting belongs to the process, and a worker may run tasks in several threads. So the first
    to arrive sets it, and the last to leave restores it.
    """

    def __init__(self) -> None:
        self._lock, self._running = threading.Lock(), 0

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if self._running == 0:
                self._limit = _thread_pools(len(sys.modules)).limit(limits=1)
            self._running += 1
        try:
            yield
        finally:
            with self._lock:
                self._running -= 1
                if self._running == 0:
                    self._limit.restore_original_limits()


_single_thread = _SingleThread()
