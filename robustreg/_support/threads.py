"""One BLAS thread for each task, however many tasks share a process."""

import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

from robustreg._support.extras import needs

_lock, _held = threading.Lock(), ExitStack()
_n_tasks = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit this task to one BLAS thread.

    For some libraries the limit is a thread's own. For others it is the whole process's, and only
    the thread that set it may lift it. So a thread of its own holds it from the start of the first
    task to the end of the last.
    """
    global _n_tasks
    with _lock:
        pools = _thread_pools(len(sys.modules))
        if not _n_tasks:
            keeper, limit = _held.enter_context(ThreadPoolExecutor(1)), ExitStack()
            keeper.submit(lambda: limit.enter_context(pools.limit(limits=1))).result()
            _held.callback(keeper.submit, limit.close)
        _n_tasks += 1
    try:
        with pools.limit(limits=1):
            yield
    finally:
        with _lock:
            _n_tasks -= 1
            if not _n_tasks:
                _held.close()


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> Any:
    """The process's BLAS libraries. Finding them is slow, and only an import can add one."""
    with needs("sklearn", "Running in parallel"):
        from threadpoolctl import ThreadpoolController
    return ThreadpoolController()
