"""The mean of τr² for r > 0, and of (1 − τ)r² otherwise."""

from __future__ import annotations

import cvxpy as cp
import numpy as np

from robustreg._data.data import Layout
from robustreg._render.formula import Formula, formula
from robustreg._support.arguments import probability
from robustreg._support.types import Array
from robustreg.losses._bound import BoundLoss
from robustreg.losses._loss import Loss
from robustreg.losses._row import RowLoss
from robustreg.losses._squared import BoundSquaredError


class Expectile(Loss):
    """The mean asymmetric squared loss: τr² for a residual r > 0, and (1 − τ)r² otherwise.

    The worst loss is exact over boxes (`EntryWise`, `RowWise`) and over ℓ1 balls.

    Parameters
    ----------
    tau : float
        The expectile to fit, strictly between 0 and 1. At 0.5 this is `SquaredError()`.

    References
    ----------
    Newey and Powell (1987). Asymmetric least squares estimation and testing. Econometrica 55,
    819–847.

    Examples
    --------
    >>> Expectile(0.75)([2, -2])
    2.0
    """

    def __init__(self, tau: float) -> None:
        self.tau = probability(tau, "Expectile: tau")

    def to_cvxpy(self, r: cp.Expression) -> cp.Expression:
        return cp.square(cp.maximum(self.tau**0.5 * r, -((1 - self.tau) ** 0.5) * r, 0))

    def _bind(self, layout: Layout | None) -> BoundLoss:
        return (BoundSquaredError if self.tau == 0.5 else BoundExpectile)(self, layout)


class BoundExpectile(RowLoss):
    degree = 2
    is_homogeneous = has_prox = has_hessian = True

    def row_curvatures(self, r: Array) -> Array:
        return 2 * np.where(r > 0, self.declared.tau, 1 - self.declared.tau)

    def row_values(self, r: Array) -> Array:
        return self.row_curvatures(r) * r**2 / 2

    def row_slopes(self, r: Array) -> Array:
        return self.row_curvatures(r) * r

    def row_conjugates(self, slopes: Array) -> Array:
        return slopes**2 / (2 * self.row_curvatures(slopes))

    def row_prox(self, v: Array, steps: Array) -> tuple[Array, Array]:
        factors = 1 / (1 + steps * self.row_curvatures(v))
        return factors * v, factors

    def formula(self, r: Formula) -> Formula:
        latex = r"\operatorname{mean}\lvert <tau>-[<r>\le 0]\rvert\,<g>^2"
        return formula(
            "mean |<tau> − [<r> ≤ 0]|·<g>²", latex, tau=self.declared.tau, r=r, g=r.grouped()
        )
