"""The arguments of `solve`, checked."""

import time
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from robustreg._support.arguments import flag, number
from robustreg._support.text import brief, listing
from robustreg.errors import SpecificationError


@dataclass(frozen=True)
class Settings:
    """`solver` is in lower case, and `deadline` is on the clock of `time.monotonic`.

    A solve that misses `tol`, but not `good_enough`, is not repeated by another route.
    """

    solver: str = "auto"
    tol: float = 1e-8
    deadline: float = np.inf
    verbose: bool = False
    options: tuple[tuple[str, Any], ...] = ()
    good_enough: float = 0.0

    @classmethod
    def read(
        cls, solver: Any, tol: Any, time_limit: Any, verbose: Any, options: dict[str, Any]
    ) -> "Settings":
        name = solver.lower() if isinstance(solver, str) else None
        if name not in ("auto", "native", "clarabel", "scs"):
            known = ["auto", "native", *(installed.lower() for installed in cp.installed_solvers())]
            if name is None or name not in known:
                raise SpecificationError(f"solver is {brief(solver)}. Use one of {listing(known)}.")
        limit = np.inf if time_limit is None else time_limit
        deadline = time.monotonic() + number(limit, "time_limit", above=0, infinite=True)
        tolerance = number(tol, "tol", above=0, below=1)
        return cls(name, tolerance, deadline, flag(verbose, "verbose"), tuple(options.items()))

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def should_stop(self, gap: float) -> bool:
        """Whether no other route should follow. Options, such as `max_iter`, are for one route."""
        is_close = gap <= max(self.tol, self.good_enough)
        return is_close or bool(self.options) or self.seconds_left <= 0

    def report(self, message: str) -> None:
        if self.verbose:
            print(message, flush=True)
