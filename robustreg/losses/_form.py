"""A user's loss, of which nothing is known but its elementwise CVXPY form."""

from typing import Any

import cvxpy as cp
import numpy as np

from robustreg._data.data import Layout
from robustreg._render.formula import Formula, formula, symbol
from robustreg._support.types import Array
from robustreg.losses._row import RowLoss
from robustreg.losses._scalar import ScalarFunction


class FormLoss(RowLoss):
    """ℓ(r) is f(r), or under a margin loss f(1 − y·r)."""

    def __init__(self, declared: Any, layout: Layout | None, function: ScalarFunction) -> None:
        super().__init__(declared, layout)
        self._function = function
        if not self.margin and function.degree is not None:
            self.degree, self.is_homogeneous = function.degree, True

    def row_values(self, r: Array) -> Array:
        return self._function.values(1 - self.layout.signs * r if self.margin else r)

    def row_slopes(self, r: Array) -> Array:
        if not self.margin:
            return self._function.slopes(r)
        return -self.layout.signs * self._function.slopes(1 - self.layout.signs * r)

    def row_conjugates(self, slopes: Array) -> Array:
        if not self.margin:
            return self._function.conjugates(slopes)
        along = self.layout.signs * slopes
        return along + self._function.conjugates(-along)

    def scaled_form(self, r: cp.Expression, size: float) -> cp.Expression:
        if self.margin:
            return super().scaled_form(r, size)
        return self._function.balanced_form(size * r, size)

    def formula(self, r: Formula) -> Formula:
        f = symbol("f", self.declared)
        return formula("mean <f>(<r>)", r"\operatorname{mean}<f>(<r>)", f=f, r=r)

    @property
    def slope_range(self) -> tuple[Array | float, Array | float]:
        low, high = self._function.slope_range
        if not self.margin:
            return low, high
        is_positive = self.layout.signs > 0
        return np.where(is_positive, -high, low), np.where(is_positive, -low, high)

    @property
    def lipschitz(self) -> float:
        return float(np.abs(self._function.slope_range).max())

    @property
    def falls_with_margin(self) -> bool:
        return self.margin and self._function.slope_range[1] == 0

    @property
    def falls_for_ever(self) -> bool:
        return self.falls_with_margin and self._function.underflows

    def residual_size(self, value: float) -> float:
        return 1.0 if self.margin else self._function.size_at(value)
