"""The least expected squared error under noise, which is generalized ridge regression.

With centred X and noise of second moment FᵀF, the coefficients are

    (XᵀX/n + scale²·FᵀF + alpha·diag(units²))⁻¹ Xᵀy/n.
"""

import numpy as np

from robustreg._support.matrices import dense
from robustreg._support.types import Array
from robustreg.compiler import Point
from robustreg.estimators._fitting.fitter import Fitter
from robustreg.estimators._fitting.recipe import Fit
from robustreg.losses import SquaredError
from robustreg.problem import Problem, model_of
from robustreg.solvers import Solver


class RidgeFitter(Fitter):
    """Solves the least-squares problem whose extra rows are the noise and the shrinkage.

    Its `problem` has the same free columns, but is not what is solved.
    """

    def penalized(self, scale: float, start: Point | None = None) -> Fit:
        recipe, sample = self.recipe.at(scale), self.sample
        assert recipe.noise is not None and recipe.scale is not None and recipe.alpha is not None
        X, y, shares = dense(sample.X), sample.y, sample.counts / sample.size
        means, level = centers(X, y, shares, recipe.fit_intercept)
        diagonal = recipe.scale**2 * recipe.noise.variances + recipe.alpha * self.units**2
        units = np.where(diagonal > 0, np.sqrt(diagonal), self.units)
        rows = np.vstack(
            [np.sqrt(shares)[:, None] * (X - means), recipe.scale * recipe.noise.correlated]
        )
        rows, basis, shrunk = rows / units, None, diagonal > 0
        if shrunk.all() and len(rows) < len(units):  # The solution lies in the span of the rows.
            basis, triangle = np.linalg.qr(rows.T)
            rows, shrunk = triangle.T, shrunk[: len(rows)]
        rows = np.vstack([rows, np.eye(len(shrunk))[shrunk]])
        target = np.r_[np.sqrt(shares) * (y - level), np.zeros(len(rows) - len(y))]
        model = model_of(Problem(rows, target, loss=SquaredError(), fit_intercept=False))
        result = Solver(model, recipe.settings).solve()
        coef = (result.point.coef if basis is None else basis @ result.point.coef) / units
        is_accurate = result.is_within(model, recipe.settings.tol)
        return Fit(coef, float(level - means @ coef), result.gap(model), is_accurate)

    def not_unique(self, scale: float, fit: Fit) -> str | None:
        return None if self.recipe.alpha else super().not_unique(scale, fit)


def centers(X: Array, y: Array, shares: Array, fit_intercept: bool) -> tuple[Array, float]:
    """The means of X and y. Starting from one row keeps a constant column exactly constant."""
    if not fit_intercept:
        return np.zeros(X.shape[1]), 0.0
    first = X[shares.argmax()]
    return first + shares @ (X - first), float(shares @ y)
