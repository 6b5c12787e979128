"""R(x) = whatever a user's function says it is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cvxpy as cp

from robustreg._conic import conic
from robustreg._support.arguments import flag, instance
from robustreg._support.types import Form
from robustreg.norms._norm import Norm


class CustomNorm(Norm):
    """A norm of your own, given by its CVXPY form. It may leave some directions free.

    Parameters
    ----------
    form : callable
        A function of a CVXPY vector. It returns the norm as an expression, or as a pair
        `(expression, constraints)` if the norm is a minimum over further variables.
    absolute : bool, default False
        Whether the norm depends on |x| alone. Only such a norm can couple columns.

    Examples
    --------
    >>> import cvxpy as cp
    >>> CustomNorm(lambda x: cp.norm2(x) + cp.norm_inf(x), absolute=True)([3, -4])
    9.0
    """

    def __init__(self, form: Callable[[cp.Expression], Any], absolute: bool = False) -> None:
        self.form = instance(form, Callable, "CustomNorm: form", "a function of a CVXPY vector")
        self.absolute = flag(absolute, "CustomNorm: absolute")

    @property
    def is_absolute(self) -> bool:
        return self.absolute

    def _form(self, x: cp.Expression) -> Form:
        return conic.users_form(self.form, "CustomNorm: form", x)
