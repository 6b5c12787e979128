"""Xu, Caramanis and Mannor's Theorem 9: what makes the Lasso sparse makes it unstable."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from robustreg._render.cards import Card, Displayed
from robustreg._support.arguments import probability
from robustreg._support.matrices import dense
from robustreg._support.types import PerFeatureLike
from robustreg.errors import SpecificationError
from robustreg.norms import Mahalanobis
from robustreg.problem import Problem, coefficients_for, model_of
from robustreg.sets import FeatureWise, NormCoupled
from robustreg.theory._forms import DENSE_COPY, lasso_radii
from robustreg.theory._stability import leave_one_out

_LEAK = 0.01
"""The share of the effect that the default tilt gives up, so that solvers can see the tilt."""


@dataclass(frozen=True, eq=False, repr=False)
class Instability(Displayed):
    """Two fits to the same doubled data, and what leaving out its last row does to each.

    Attributes
    ----------
    lasso, ridge : Problem
        The problems: one with a `FeatureWise` set, and one with a ball that couples the features.
    trivial_bound : float
        |pointᵀcoef| for the original fit. The theorem says that the Lasso can change this much.
    lasso_change, ridge_change : float
        How much the error at the last row changes when that row is left out.
    """

    lasso: Problem
    ridge: Problem
    trivial_bound: float
    lasso_change: float
    ridge_change: float

    def _card(self) -> Card:
        rows = [("Lasso", self.lasso_change), ("ridge", self.ridge_change)]
        facts = {"samples": len(self.lasso.y), "trivial bound": self.trivial_bound}
        return Card("Leaving out one sample", facts, ("fit", "change in error"), rows)


def instability(
    problem: Problem, point: PerFeatureLike | None = None, *, tilt: float | None = None
) -> Instability:
    """Build, from a Lasso problem, data on which one sample decides the prediction.

    Every column is doubled, and the row (0, point) is added, with the intercept as its response.
    With that row the Lasso uses the first copies, and predicts it exactly. Without it, it uses the
    second copies, and is off by |pointᵀcoef|, which does not shrink with n. The ridge-like fit
    shares the weight between the copies, so its change shrinks like 1/n.

    Parameters
    ----------
    problem : Problem
        One with the ℓ2 loss, and a `FeatureWise` set or an `L1` penalty on every feature.
    point : array-like of shape (n_features,) or mapping, optional
        The new observation. By default it is the row of X with the largest |rowᵀcoef|.
    tilt : float, optional
        The second copies' radii are smaller by this fraction. The theorem picks among tied
        solutions, and the tilt makes any solver pick the same. The default is small enough for
        the added row to outweigh it, and so shrinks like 1/n.

    Returns
    -------
    Instability
        The two problems, and how much each prediction changes.

    References
    ----------
    Xu, Caramanis and Mannor, "Robust Regression and Lasso", Definition 2 and Theorem 9.

    Examples
    --------
    >>> import robustreg as rr
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(400, 2))
    >>> noise = rr.FeatureWise(0.2, per_sample=True)
    >>> twins = instability(rr.Problem(X, X[:, 0] + rng.normal(size=400), uncertainty=noise))
    >>> twins.lasso_change > 0.9 * twins.trivial_bound > 5 * twins.ridge_change
    True
    """
    radii = lasso_radii(problem, "instability")
    DENSE_COPY.check(2 * len(radii) * max(len(problem.y), 2 * len(radii)), "instability")
    fit, X = problem.solve(), dense(problem.X)
    if not radii.all() or not fit.coef.any():
        flaw = "every coefficient is zero" if radii.all() else "some feature has a radius of zero"
        raise SpecificationError(
            f"instability: {flaw}, so there is no copy for the fit to choose. Give every "
            "feature a positive radius, below the critical scale."
        )
    farthest = X[np.argmax(np.abs(X @ fit.coef))]
    new = farthest if point is None else coefficients_for(problem, point, "instability: point")
    bound, costs = float(abs(new @ fit.coef)), np.abs(radii * fit.coef)
    if tilt is None:
        # Moving a share t of the weight to the second copies saves t·tilt·Σcosts, and adds
        # (t·bound)²/2‖r‖ to the loss. This is the tilt at which the best t is _LEAK.
        layout = model_of(problem).layout
        length = np.sqrt(layout.counts @ layout.keep(fit.residuals) ** 2)
        tilt = _LEAK * bound**2 / max(costs.sum() * length, bound**2) if bound else _LEAK
    tilt = probability(tilt, "instability: tilt")
    lasso = Problem(
        np.block([[X, X], [0 * new, new]]),
        np.r_[problem.y, fit.intercept],
        uncertainty=FeatureWise(np.r_[radii, (1 - tilt) * radii]),
        fit_intercept=problem.fit_intercept,
        sample_weight=None if problem.sample_weight is None else np.r_[problem.sample_weight, 1],
    )
    # The ball in which sharing the original fit evenly costs what that fit cost before. Sizes are
    # relative to the radii, so that it does not depend on the columns' units.
    radius = np.sqrt(2) * costs.sum() / np.linalg.norm(costs)
    coupling = Mahalanobis(np.diag(np.r_[radii, radii] ** -2.0))
    ridge = lasso.replace(uncertainty=NormCoupled(coupling, radius))
    last = {"X": lasso.X[-1:], "y": lasso.y[-1:], "rows": [len(X)]}
    changes = [leave_one_out(twin, **last).largest_change for twin in (lasso, ridge)]
    return Instability(lasso, ridge, bound, *changes)
