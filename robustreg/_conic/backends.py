"""Running Clarabel and SCS so that Ctrl-C is felt at once."""

import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

import clarabel
import scipy.sparse as sp
import scs

from robustreg._support.types import Array, Matrix

T = TypeVar("T")

_INSTANT = 2_000
"""Work on a problem with this few nonzeros is over before anyone could interrupt it."""

_POLL_SECONDS = 0.01


def run_clarabel(
    P: Matrix | None, q: Array, A: Matrix, b: Array, cones: list[Any], options: dict[str, Any]
) -> Any:
    """Minimize xᵀPx/2 + qᵀx subject to  b − Ax ∈ cones,  and return Clarabel's result."""
    settings = clarabel.DefaultSettings()
    for name, value in ({"verbose": False} | options).items():
        try:
            setattr(settings, name, value)
        except AttributeError as error:
            raise ValueError(f"Clarabel has no setting {name!r}.") from error
    upper = sp.csc_array((len(q), len(q))) if P is None else sp.triu(P, format="csc")
    solver = clarabel.DefaultSolver(upper, q, A, b, cones, settings)
    if A.nnz <= _INSTANT:
        return solver.solve()
    abandoned = threading.Event()
    solver.set_termination_callback(lambda progress: abandoned.is_set())
    try:
        return _interruptibly(solver.solve)
    finally:
        abandoned.set()


def run_scs(data: dict[str, Any], cones: dict[str, Any], options: dict[str, Any]) -> Any:
    """SCS's result. It catches Ctrl-C itself, and forgets one that comes while it factorizes."""

    def factorize() -> Any:
        return scs.SCS(data, cones, **options)

    result = (factorize() if data["A"].nnz <= _INSTANT else _interruptibly(factorize)).solve()
    if result["info"]["status_val"] == scs.SIGINT:
        raise KeyboardInterrupt
    return result


def _interruptibly(work: Callable[[], T]) -> T:
    """Do `work` in a thread of its own, since Python sees no signal while compiled code runs."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or handler is None:
        return work()
    worker = ThreadPoolExecutor(1)
    pending = worker.submit(work)
    worker.shutdown(wait=False)
    while wait([pending], _POLL_SECONDS).not_done:
        signal.signal(signal.SIGINT, handler)  # Takes the signal back from SCS.
    return pending.result()
