"""Running conic solvers so that Ctrl-C and time limits are felt at once."""

import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

import clarabel
import numpy as np
import scipy.sparse as sp
import scs

from robustreg._support.types import Array, Matrix

T = TypeVar("T")

_INSTANT = 2_000
"""Work on a problem with this few nonzeros is over before anyone could interrupt it."""

_POLL_SECONDS = 0.01

_GRACE_SECONDS = 0.5
"""A solver gets this long after a deadline to hand over its best point."""

_WAS_INTERRUPTED: dict[str, Callable[[Any], bool]] = {
    "OSQP": lambda result: result.info.status == "interrupted",
    "ECOS": lambda result: result["info"]["exitFlag"] == -4,
}
"""These solvers catch Ctrl-C themselves, and report it as a status."""


def run_clarabel(
    P: Matrix | None,
    q: Array,
    A: Matrix,
    b: Array,
    cones: list[Any],
    options: dict[str, Any],
    deadline: float = np.inf,
) -> Any:
    """Minimize xᵀPx/2 + qᵀx subject to  b − Ax ∈ cones,  and return Clarabel's result."""
    settings = clarabel.DefaultSettings()
    for name, value in ({"verbose": False} | options).items():
        try:
            setattr(settings, name, value)
        except AttributeError as error:
            raise ValueError(f"Clarabel has no setting {name!r}.") from error
    upper = sp.csc_array((len(q), len(q))) if P is None else sp.triu(P, format="csc")
    abandoned = threading.Event()

    def solve() -> Any:
        try:
            solver = clarabel.DefaultSolver(upper, q, A, b, cones, settings)
        except Exception as error:  # It reports a bad setting as a bare Exception.
            raise ValueError(str(error)) from error
        solver.set_termination_callback(lambda progress: abandoned.is_set())
        return solver.solve()

    try:
        return solve() if A.nnz <= _INSTANT else _interruptibly(solve, deadline)
    finally:
        abandoned.set()


def run_scs(
    data: dict[str, Any], cones: dict[str, Any], options: dict[str, Any], deadline: float
) -> Any:
    """SCS's result. It catches Ctrl-C itself, and forgets one that comes while it factorizes."""

    def factorize() -> Any:
        return scs.SCS(data, cones, **options)

    solver = factorize() if data["A"].nnz <= _INSTANT else _interruptibly(factorize, deadline)
    result = within(deadline, solver.solve)
    if result["info"]["status_val"] == scs.SIGINT:
        raise KeyboardInterrupt
    return result


def run_other(name: str, solve: Callable[[], Any], deadline: float) -> Any:
    result = within(deadline, solve)
    if name in _WAS_INTERRUPTED and _WAS_INTERRUPTED[name](result):
        raise KeyboardInterrupt
    return result


def within(deadline: float, work: Callable[[], T]) -> T:
    """The result of `work`, or `TimeoutError` soon after `deadline`."""
    return work() if deadline == np.inf else _interruptibly(work, deadline)


def _interruptibly(work: Callable[[], T], deadline: float) -> T:
    """Do `work` in a thread of its own, since Python sees no signal while compiled code runs."""
    handler = signal.getsignal(signal.SIGINT)
    has_signals = threading.current_thread() is threading.main_thread() and handler is not None
    if not has_signals and deadline == np.inf:
        return work()
    worker = ThreadPoolExecutor(1)
    pending = worker.submit(work)
    worker.shutdown(wait=False)
    while wait([pending], _POLL_SECONDS).not_done:
        if has_signals:
            signal.signal(signal.SIGINT, handler)  # Takes the signal back from the solver.
        if time.monotonic() > deadline + _GRACE_SECONDS:
            raise TimeoutError
    return pending.result()
