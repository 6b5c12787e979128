"""The base of all losses."""

from __future__ import annotations

from dataclasses import replace

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from robustreg._base.declaration import Declaration
from robustreg._data.axis import Axis
from robustreg._data.data import Layout, make_layout, read_weights
from robustreg._render.formula import Formula, formula
from robustreg._support.arguments import numbers
from robustreg.losses._bound import BoundLoss


class Loss(Declaration):
    """A convex function that scores predictions."""

    margin: bool = False

    def __call__(self, residuals: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The loss of the given residuals."""
        values = numbers(residuals, f"{type(self).__name__}: residuals")
        rows = Axis(len(values), None, "residuals", "row")
        layout = make_layout(Axis(0), rows, None, read_weights(sample_weight, rows))
        if self.margin:
            layout, values = replace(layout, labels=np.ones(len(values))), 1 - values
        return self._bind(layout).value(layout.keep(values))

    def to_cvxpy(self, r: cp.Expression) -> cp.Expression:
        raise NotImplementedError

    def _bind(self, layout: Layout | None) -> BoundLoss:
        raise NotImplementedError

    def _statement(self) -> Formula:
        return self._bind(None).formula(formula("r"))
