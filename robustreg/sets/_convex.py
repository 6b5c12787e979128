"""‖δⱼ‖ ≤ zⱼ for some z ≥ 0 that meets a user's convex constraints."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

import cvxpy as cp

from robustreg._conic import conic
from robustreg._data.axis import Axis
from robustreg._render.formula import Formula, formula, symbol
from robustreg._support.arguments import instance
from robustreg.norms import L2, Norm
from robustreg.sets._columns import ColumnSet


class ConvexCoupled(ColumnSet):
    """Any convex limits on the columns' sizes: ‖δⱼ‖ ≤ zⱼ for some z ≥ 0 meeting `constraints(z)`.

    The reach is the largest |coef|ᵀz, which is dualized automatically. For that, some z must meet
    the nonlinear constraints strictly. A feature of unlimited size gets a coefficient of zero.

    Parameters
    ----------
    constraints : callable
        A function of the CVXPY vector z that returns a list of convex constraints.
    norm : Norm, default L2()
        What measures a column of the disturbance.
    per_sample : bool, default False
        Whether sizes are for one reading and not totals, as for `FeatureWise`.

    References
    ----------
    Xu, Caramanis and Mannor (2010), Robust regression and Lasso, IEEE Transactions on Information
    Theory 56(7), Theorem 4.

    Examples
    --------
    >>> import cvxpy as cp
    >>> round(ConvexCoupled(lambda z: [cp.norm2(z) <= 2]).reach()([3, -4]), 9)
    10.0
    """

    _source = "Xu, Caramanis and Mannor, Theorem 4"

    def __init__(
        self,
        constraints: Callable[[cp.Expression], Any],
        norm: Norm = L2(),
        *,
        per_sample: bool = False,
    ) -> None:
        label = "ConvexCoupled: constraints"
        self.constraints = instance(constraints, Callable, label, "a function of a CVXPY vector")
        self._measure_by(norm, per_sample)

    def _resolve(self, features: Axis) -> Self:
        return self

    def _allowed(self, z: cp.Expression) -> list[cp.Constraint]:
        label, above = "ConvexCoupled: constraints", cp.Variable(z.size, nonneg=True, name="z")
        return [z <= above, *conic.users_constraints(self.constraints, label, above)]

    def _condition(self, size: Formula) -> Formula:
        latex = r"<size>\le z_j,\ z\in <Z>"
        return formula("<size> ≤ zⱼ, z ∈ <Z>", latex, size=size, Z=symbol("Z", self))
