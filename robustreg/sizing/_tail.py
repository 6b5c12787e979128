"""How long a random vector can be, when only its first two moments are known."""

from __future__ import annotations

from typing import Any

import cvxpy as cp
from numpy.typing import ArrayLike

from robustreg._support.arguments import number, probability
from robustreg._support.text import brief
from robustreg.errors import SpecificationError
from robustreg.sizing import _sdp
from robustreg.sizing._moments import SpectralMoments


def tail_bound(
    radius: float,
    *,
    mean: ArrayLike,
    cov: ArrayLike | None = None,
    second_moment: ArrayLike | None = None,
    method: str = "spectral",
    solver: str | None = None,
) -> float:
    """The largest Pr(‖v‖₂ ≥ radius) over all distributions with the given moments.

    Parameters
    ----------
    radius : float
        The length to be exceeded.
    mean : float or array-like of shape (n,)
        E[v]. A single number stands for every component that the other moment has.
    cov, second_moment : float or array-like of shape (n,) or (n, n), optional
        One of the covariance and E[vvᵀ]: a number (times the identity), a diagonal, or a matrix.
    method : {"spectral", "sdp"}, default "spectral"
        "spectral" for the closed form, or "sdp" to solve the paper's semidefinite program.
    solver : {"clarabel", "scs"}, optional
        For "sdp": "clarabel", the default, or "scs".

    Returns
    -------
    float
        The probability.

    References
    ----------
    Xu, Caramanis and Mannor (2010), Robust regression and Lasso, IEEE Transactions on Information
    Theory 56(7), Theorem 2.

    Examples
    --------
    >>> round(tail_bound(3.0, mean=[1.0], cov=0.25), 6)  # Cantelli's 0.25/(0.25 + 2²)
    0.058824
    """
    who = "tail_bound"
    radius, solver = number(radius, f"{who}: radius", at_least=0), read_method(method, solver, who)
    moments = SpectralMoments.read(who, mean, cov, second_moment)
    if solver is None:
        return moments.tail_bound(radius)
    _sdp.SDP_ROWS.check(moments.size, who)
    return _sdp.solved_bound(moments, radius, solver)


def moment_radius(
    risk: float,
    *,
    mean: ArrayLike,
    cov: ArrayLike | None = None,
    second_moment: ArrayLike | None = None,
    method: str = "spectral",
    solver: str | None = None,
) -> float:
    """The least radius whose `tail_bound` is at most `risk`.

    Parameters
    ----------
    risk : float
        The probability that ‖v‖₂ may reach the radius.
    mean, cov, second_moment : float or array-like
        The moments of v, as for `tail_bound`.
    method, solver : str, optional
        As for `tail_bound`. "sdp" bisects on the radius.

    Returns
    -------
    float
        The radius. With no variance it is ‖mean‖₂, which v reaches but never exceeds.

    References
    ----------
    Xu, Caramanis and Mannor (2010), Robust regression and Lasso, IEEE Transactions on Information
    Theory 56(7), Theorem 2.

    Examples
    --------
    >>> round(moment_radius(0.01, mean=[0, 0, 0, 0], cov=1.0), 6)  # Markov's √(4/0.01)
    20.0
    """
    who = "moment_radius"
    risk, solver = probability(risk, f"{who}: risk"), read_method(method, solver, who)
    return least_radius(SpectralMoments.read(who, mean, cov, second_moment), risk, solver, who)


def moment_sdp(
    radius: float,
    *,
    mean: ArrayLike,
    cov: ArrayLike | None = None,
    second_moment: ArrayLike | None = None,
) -> cp.Problem:
    """min ⟨Ω, M⟩ over M ⪰ 0 and t ≥ 0 with M − E ⪰ t·diag(I, −radius²), whose value is the bound.

    Ω is the second moment of (v, 1), and E = diag(0, …, 0, 1). This is the paper's program divided
    by its λ. It is stated in whitened coordinates, where Ω = I, so that any units solve alike.

    Parameters
    ----------
    radius : float
        The length to be exceeded.
    mean, cov, second_moment : float or array-like
        The moments of v, as for `tail_bound`.

    Returns
    -------
    cvxpy.Problem
        The program, not yet solved.

    References
    ----------
    Xu, Caramanis and Mannor (2010), Robust regression and Lasso, IEEE Transactions on Information
    Theory 56(7), Theorem 2.

    Examples
    --------
    >>> problem = moment_sdp(2.0, mean=[0, 0], cov=0.5)
    >>> round(float(problem.solve("CLARABEL")), 6)
    0.25
    """
    radius = number(radius, "moment_sdp: radius", at_least=0)
    moments = SpectralMoments.read("moment_sdp", mean, cov, second_moment)
    _sdp.SDP_ROWS.check(moments.size, "moment_sdp")
    return _sdp.program(moments, radius)


def least_radius(moments: SpectralMoments, risk: float, solver: str | None, who: str) -> float:
    if solver is None:
        return moments.radius(risk)
    _sdp.BISECTED_ROWS.check(moments.size, who)
    return _sdp.bisected_radius(moments, risk, solver)


def read_method(method: Any, solver: Any, who: str) -> str | None:
    """The name of the SDP's solver, or None for the closed form."""
    if not isinstance(method, str) or method not in ("spectral", "sdp"):
        raise SpecificationError(f'{who}: method is {brief(method)}. Give "spectral" or "sdp".')
    if solver is None:
        return "clarabel" if method == "sdp" else None
    if method != "sdp":
        raise SpecificationError(
            f'{who}: solver is {brief(solver)}, but the closed form uses none. Add method="sdp".'
        )
    if not isinstance(solver, str) or solver.lower() not in _sdp.SOLVERS:
        raise SpecificationError(f'{who}: solver is {brief(solver)}. Give "clarabel" or "scs".')
    return solver.lower()
