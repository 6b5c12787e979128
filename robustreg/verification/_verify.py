"""The function `verify`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from robustreg._support.arguments import instance, whole_number
from robustreg.problem import Problem
from robustreg.verification._checks import Verification
from robustreg.verification._report import Report


def verify(
    problem: Problem, *, claim: Problem | Callable[..., Any] | None = None, seed: int = 0
) -> Report:
    """Check numerically that  max over Δ of loss + penalty  equals what is claimed for it.

    1. The worst case is a member of the set, by the set's definition.
    2. The plain loss under it equals the claim, at the solution and at random fits.
    3. An adversary that knows only the definition finds nothing worse.
    4. The duality gap is closed.
    5. On a small problem, a direct min-max solve reaches the same value.

    Parameters
    ----------
    problem : Problem
        The min-max problem.
    claim : Problem or callable, optional
        What you believe to be equivalent: a second `Problem`, or a function of CVXPY
        `(coef, intercept)` that returns an expression or `(expression, constraints)`. By default
        it is the compiled counterpart. With a claim, `problem` need not compile.
    seed : int, default 0
        Chooses the random fits and the adversary's random starts.

    Returns
    -------
    Report
        Its `verdict` is "verified", "refuted" (with a counterexample) or "inconclusive".

    References
    ----------
    Kelley (1960). The cutting-plane method for solving convex programs. Journal of the Society
    for Industrial and Applied Mathematics 8(4). This is the method of the direct solve.

    Examples
    --------
    >>> import robustreg as rr
    >>> data = rr.datasets.stackloss()
    >>> robust = rr.Problem(data.X, data.y, uncertainty=rr.FeatureWise(2.0))
    >>> rr.verify(robust).ok
    True
    >>> rr.verify(robust, claim=rr.Problem(data.X, data.y, penalty=2.0 * rr.L2())).verdict
    'refuted'
    """
    instance(problem, Problem, "verify: problem", "a Problem")
    return Verification(problem, claim, whole_number(seed, "verify: seed", at_least=0)).report()
