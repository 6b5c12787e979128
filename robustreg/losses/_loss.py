"""The base of all losses."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from robustreg._base.declaration import Declaration
from robustreg._data.axis import Axis
from robustreg._data.data import Layout, make_layout, read_weights
from robustreg._render.formula import Formula, formula
from robustreg._support.arguments import flag, numbers
from robustreg.errors import SpecificationError
from robustreg.losses._bound import BoundLoss
from robustreg.losses._form import FormLoss
from robustreg.losses._scalar import ScalarFunction


class Loss(Declaration):
    """A convex function that scores predictions.

    To define a new one, subclass this and write `to_cvxpy`. The loss is then the mean of that
    form over the rows. Store each argument of `__init__` under its own name, and equality, `repr`
    and pickling follow. `robustreg.testing.check_loss` tests the result.

    Attributes
    ----------
    margin : bool
        Set it to True in a subclass for classification. y then holds two labels, which become ±1,
        and the loss is a function of the margins y·z and not of the residuals y − z.

    Examples
    --------
    >>> import cvxpy as cp
    >>> class Power(Loss):
    ...     def __init__(self, p):
    ...         self.p = p
    ...
    ...     def to_cvxpy(self, r):
    ...         return cp.abs(r) ** self.p
    >>> Power(3)([1, -2])
    4.5
    """

    margin: bool = False

    def __call__(self, residuals: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Evaluate the loss.

        Parameters
        ----------
        residuals : array_like of shape (n,)
            The residuals y − z, or under a margin loss the margins y·z.
        sample_weight : array_like of shape (n,), optional
            How many samples each row stands for.

        Returns
        -------
        float
        """
        values = numbers(residuals, f"{type(self).__name__}: residuals")
        rows = Axis(len(values), None, "residuals", "row")
        layout = make_layout(Axis(0), rows, None, read_weights(sample_weight, rows))
        if self.margin:
            layout, values = replace(layout, labels=np.ones(len(values))), 1 - values
        return self._bound(layout).value(layout.keep(values))

    def to_cvxpy(self, r: cp.Expression) -> cp.Expression:
        """The loss of each row, in CVXPY.

        Parameters
        ----------
        r : cvxpy.Expression of shape (n,)
            The residuals, or under a margin loss the margins. n may be any length.

        Returns
        -------
        cvxpy.Expression of shape (n,)
            Elementwise, convex by CVXPY's rules, finite everywhere and never negative.
        """
        raise SpecificationError(
            f"{type(self).__name__} has no elementwise form. For a loss of your own, write "
            "to_cvxpy(self, r). For a whole objective, use Problem.compile().to_cvxpy()."
        )

    def _bind(self, layout: Layout | None) -> BoundLoss:
        """The loss on given rows. One that knows more than its form overrides this."""
        return FormLoss(self, layout, self._function)

    def _bound(self, layout: Layout | None) -> BoundLoss:
        """`_bind`, unless a subclass has changed the loss that it describes."""
        owner = next(kind for kind in type(self).__mro__ if "_bind" in vars(kind))
        margin = flag(self.margin, f"{type(self).__name__}: margin")
        form = getattr(self.to_cvxpy, "__func__", None)
        if issubclass(owner, Loss) and form is owner.to_cvxpy and margin == owner.margin:
            return self._bind(layout)
        return Loss._bind(self, layout)

    @cached_property
    def _function(self) -> ScalarFunction:
        return ScalarFunction(self.to_cvxpy, self._form_label)

    @property
    def _form_label(self) -> str:
        return f"{type(self).__name__}.to_cvxpy"

    def _statement(self) -> Formula:
        return self._bound(None).formula(formula("r"))
