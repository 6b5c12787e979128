"""An empirical check of restricted strong convexity."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from robustreg._render.cards import Card, Displayed
from robustreg._support.arguments import number, whole_number
from robustreg._support.parallel import run_all
from robustreg._support.random import seeds_for
from robustreg._support.types import Array, PerFeatureLike
from robustreg.errors import SpecificationError
from robustreg.problem import Problem, model_of, point_of
from robustreg.theory._error_set import ErrorCone, read_truth
from robustreg.theory._forms import DENSE_COPY, penalized

_DAMPINGS = (1.0, 0.1, 0.01)
"""Each search is an inverse iteration, shifted by these multiples of the mean eigenvalue."""


@dataclass(frozen=True, eq=False, repr=False)
class Convexity(Displayed):
    """The flattest directions that a search of the error set found.

    The true infima are no larger. So a value near zero refutes the condition, and a clearly
    positive one is evidence for it.

    Attributes
    ----------
    curvature : float
        The least (L(coef + u) − L(coef) − ∇L(coef)ᵀu)/‖u‖₂², over errors u of length `radius`.
    eigenvalue : float
        The least ‖Xu‖₂²/(n‖u‖₂²).
    direction : ndarray of shape (n_features,)
        The unit vector with that curvature.
    radius : float
        The length of the errors that were tried.
    """

    curvature: float
    eigenvalue: float
    direction: Array
    radius: float

    def _card(self) -> Card:
        facts = {"curvature": self.curvature, "eigenvalue": self.eigenvalue, "radius": self.radius}
        note = "These are the least values that a search found. The true ones are no larger."
        return Card("Restricted strong convexity", facts, notes=[note])


def restricted_convexity(
    problem: Problem,
    coef: PerFeatureLike,
    intercept: float = 0.0,
    *,
    radius: float | None = None,
    starts: int = 10,
    seed: Any = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Convexity:
    """Search the error set of `coef` for directions in which the loss is flat.

    Sivakumar and Banerjee's Theorem 4.2 says that, past the sample complexity, there are none.
    Random directions would miss them, so each start is driven towards the null space of X, by
    inverse iteration projected onto the error set's cone.

    Parameters
    ----------
    problem : Problem
        Its data, loss and regularizer are used. The regularizer's strength does not matter.
    coef : array-like of shape (n_features,) or mapping
        The true coefficients, or an estimate of them.
    intercept : float, default 0
        The intercept that goes with `coef`.
    radius : float, optional
        The length of the errors. The quantile loss only bends where a residual changes sign, so
        the default moves a typical prediction by the median absolute residual.
    starts : int, default 10
        The number of searches.
    seed : int or numpy.random.Generator, optional
        Anything that `numpy.random.default_rng` takes.
    n_jobs : int, optional
        The number of joblib workers, or -1 for all cores.
    progress : bool, default False
        Whether to show a progress bar.

    Returns
    -------
    Convexity
        The least curvature and restricted eigenvalue that were found.

    References
    ----------
    Sivakumar and Banerjee (2017), "High-Dimensional Structured Quantile Regression", ICML,
    equations 8 and 9, and Theorem 4.2.

    Examples
    --------
    >>> import robustreg as rr
    >>> rng = np.random.default_rng(0)
    >>> X, coef = rng.normal(size=(300, 20)), np.eye(20)[0]
    >>> y = X @ coef + rng.normal(size=300)
    >>> problem = rr.Problem(X, y, loss=rr.Quantile(0.5), penalty=rr.L1())
    >>> restricted_convexity(problem, coef, starts=2, seed=0).curvature > 0.05
    True
    """
    who = "restricted_convexity"
    regularizer, model = penalized(problem, who).penalty, model_of(problem)
    point, layout = point_of(problem, coef, intercept), model.layout
    names = problem.feature_names
    named = point.coef if names is None else dict(zip(names, point.coef, strict=True))
    norm, truth, _ = read_truth(regularizer, named, who)
    DENSE_COPY.check(layout.n_rows * model.n_features, who)
    X, residuals = model.design.toarray(), model.residuals(point)
    typical = np.sqrt(np.mean(model.design.spread**2))
    if radius is None:
        if not (typical and (middle := np.median(np.abs(residuals)))):
            raise SpecificationError(
                f"{who}: most residuals are zero, or X is constant, so the errors have no natural "
                "length. Give a radius."
            )
        radius = middle / typical
    radius = number(radius, f"{who}: radius", above=0)
    shares = layout.shares
    _, roots, axes = np.linalg.svd(np.sqrt(shares)[:, None] * X / (typical or 1), False)
    seeds = seeds_for(seed, whole_number(starts, f"{who}: starts"), who)
    search = partial(_flattest, ErrorCone(norm, truth), roots**2, axes)
    found = run_all(search, seeds, n_jobs=n_jobs, progress=progress, label="convexity")
    loss = model.loss
    here, slope = loss.value(residuals), loss.subgradient(residuals)
    moves = [radius * X @ direction for direction in found]
    bends = [loss.value(residuals - move) - here + slope @ move for move in moves]
    return Convexity(
        curvature=max(float(min(bends)), 0.0) / radius**2,
        eigenvalue=float(min(shares @ move**2 for move in moves)) / radius**2,
        direction=found[np.argmin(bends)],
        radius=radius,
    )


def _flattest(cone: ErrorCone, eigenvalues: Array, axes: Array, seed: int) -> Array:
    """Inverse iteration on XᵀX/n, projected onto the cone."""

    def flatness(u: Array) -> float:
        return -float(eigenvalues @ (axes @ u) ** 2)

    def damped(damping: float, u: Array) -> Array:
        return u - (eigenvalues / (eigenvalues + damping) * (axes @ u)) @ axes

    u = cone.random_start(np.random.default_rng(seed))
    for damping in _DAMPINGS:
        u = cone.ascend(u, partial(damped, damping), flatness)
    return u
