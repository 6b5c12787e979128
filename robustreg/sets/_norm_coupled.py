"""coupling(‖δ₁‖, …, ‖δₘ‖) ≤ radius."""

from __future__ import annotations

from functools import cached_property
from typing import Self

import cvxpy as cp

from robustreg._data.axis import Axis
from robustreg._render.formula import Formula, formula
from robustreg._support.arguments import instance, number
from robustreg._support.types import Array
from robustreg.errors import SpecificationError
from robustreg.norms import L2, Norm, norm_ops
from robustreg.sets._columns import ColumnSet
from robustreg.sets._set import UncertaintySet, exceeding
from robustreg.sets._size_support import SizeSupport


class NormCoupled(ColumnSet):
    """The columns share a budget: coupling(‖δ₁‖, …, ‖δₘ‖) ≤ radius.

    The reach is radius times the dual of `coupling`. With `L2()` the set is the Frobenius ball.

    Parameters
    ----------
    coupling : Norm
        An absolute norm of the columns' sizes.
    radius : float
        The budget.
    norm : Norm, default L2()
        What measures a column of the disturbance.
    per_sample : bool, default False
        Whether sizes are for one reading and not totals, as for `FeatureWise`.

    References
    ----------
    Xu, Caramanis and Mannor (2010), Robust regression and Lasso, IEEE Transactions on Information
    Theory 56(7), Corollary 1.

    Examples
    --------
    >>> NormCoupled(L2(), 0.5).reach()
    0.5 * L2()
    """

    _source = "Xu, Caramanis and Mannor, Corollary 1"

    def __init__(
        self, coupling: Norm, radius: float, norm: Norm = L2(), *, per_sample: bool = False
    ) -> None:
        self.coupling = instance(coupling, Norm, "NormCoupled: coupling", "a norm such as L2()")
        if not coupling.is_absolute:
            raise SpecificationError(
                f"NormCoupled: coupling is {coupling!r}, which is not absolute. Give a norm that "
                "depends on |x| alone, or state the sizes with ConvexCoupled."
            )
        self.radius = number(radius, "NormCoupled: radius", at_least=0)
        self._measure_by(norm, per_sample)

    def _resolve(self, features: Axis) -> Self:
        return self._with(coupling=norm_ops.bind(self.coupling, features))

    def _times(self, factor: float) -> UncertaintySet:
        return self._with(radius=factor * self.radius) if factor else super()._times(factor)

    def _allowed(self, z: cp.Expression) -> list[cp.Constraint]:
        size, definitions = norm_ops.form(self.coupling, z)
        return [size <= self.radius, *definitions]

    def _gauge(self, sizes: Array) -> float:
        return 1 + exceeding(norm_ops.value(self.coupling, sizes), self.radius)

    @cached_property
    def _reach(self) -> Norm:
        # Even with no budget, a column that the coupling leaves free is unlimited.
        return (
            norm_ops.times(self.coupling.dual(), self.radius) if self.radius else SizeSupport(self)
        )

    def _condition(self, size: Formula) -> Formula:
        text, latex = "<used> ≤ <radius>, zⱼ = <size>", r"<used>\le <radius>,\ z_j=<size>"
        used = norm_ops.formula(self.coupling, formula("z"))
        return formula(text, latex, used=used, radius=self.radius, size=size)
