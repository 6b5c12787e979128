"""A loss made from a function, with no subclass."""

from __future__ import annotations

from collections.abc import Callable

import cvxpy as cp

from robustreg._support.arguments import flag, instance
from robustreg.losses._loss import Loss


class CustomLoss(Loss):
    """The mean of `form(r)` over the rows.

    The worst loss is exact over boxes (`EntryWise`, `RowWise`) and over ℓ1 balls. Problems go to
    a conic solver, and their gap is certified like any other.

    Parameters
    ----------
    form : callable
        Takes a CVXPY vector of any length, and returns the loss of each entry. It must be
        elementwise, convex by CVXPY's rules, finite everywhere and never negative. To be pickled,
        it must be a function at the top level of a module.
    margin : bool, default False
        If True, y holds two labels and `form` receives the margins y·z, not the residuals y − z.

    Examples
    --------
    >>> import cvxpy as cp
    >>> squared_hinge = CustomLoss(lambda m: cp.square(cp.pos(1 - m)), margin=True)
    >>> squared_hinge([2, -1])
    2.0
    """

    def __init__(
        self, form: Callable[[cp.Expression], cp.Expression], margin: bool = False
    ) -> None:
        self.form = instance(form, Callable, "CustomLoss: form", "a function of a CVXPY vector")
        self.margin = flag(margin, "CustomLoss: margin")

    def to_cvxpy(self, r: cp.Expression) -> cp.Expression:
        return self.form(r)

    @property
    def _form_label(self) -> str:
        return "CustomLoss: form"
