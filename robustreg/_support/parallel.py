"""Running independent tasks: in a plain loop, on local cores, or on a cluster, through joblib."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from numbers import Integral
from typing import Any, TypeVar

from tqdm import tqdm

from robustreg._support import limits
from robustreg._support.arguments import flag
from robustreg._support.extras import needs
from robustreg._support.text import brief
from robustreg._support.threads import one_blas_thread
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
    is_serial = _is_serial(job_count(n_jobs))
    outcomes = map(function, tasks) if is_serial else _in_parallel(function, tasks, n_jobs)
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


def _is_serial(n_jobs: int | None) -> bool:
    if n_jobs is None and "joblib" not in sys.modules:  # Then nobody can have configured it.
        return True
    with needs("sklearn", "Running in parallel"):
        from joblib import effective_n_jobs
    return bool(effective_n_jobs(n_jobs) == 1)


def _in_parallel(
    function: Callable[[Task], Outcome], tasks: list[Task], n_jobs: int | None
) -> Iterator[Outcome]:
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    # The data stays inside the callable. joblib would scatter it to one Dask worker if it were an
    # argument, and scattered data cannot be recomputed when that worker is lost.
    is_limited = limits._enforced.get()
    calls = (delayed(partial(_on_worker, function, task, is_limited))() for task in tasks)
    # The multiprocessing backend hands over results only at the end, so a bar then jumps.
    streams = get_active_backend()[0].supports_return_generator
    # Workers that are threads share the caller's BLAS, and threadpoolctl may ignore their limits.
    with one_blas_thread():
        yield from Parallel(n_jobs, return_as="generator" if streams else "list")(calls)


def _on_worker(function: Callable[[Task], Outcome], task: Task, is_limited: bool) -> Outcome:
    with one_blas_thread(), nullcontext() if is_limited else limits.ignore_limits():
        return function(task)
