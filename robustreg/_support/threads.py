"""One BLAS thread for each task, however many tasks share a process."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

from robustreg._support.extras import needs

_lock, _limit = threading.Lock(), ExitStack()
_n_tasks = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is process-wide, so the first task to start sets it and the last lifts it."""
    global _n_tasks
    with _lock:
        if not _n_tasks:
            _limit.enter_context(_thread_pools(len(sys.modules)).limit(limits=1))
        _n_tasks += 1
    try:
        yield
    finally:
        with _lock:
            _n_tasks -= 1
            if not _n_tasks:
                _limit.close()


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> Any:
    """The process's BLAS libraries. Finding them is slow, and only an import can add one."""
    with needs("sklearn", "Running in parallel"):
        from threadpoolctl import ThreadpoolController
    return ThreadpoolController()
