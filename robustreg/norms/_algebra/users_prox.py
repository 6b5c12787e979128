"""A norm whose class, written by a user, overrides `prox`, `prox_jacobian` or `restrict`."""

from collections.abc import Hashable
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from robustreg._data.axis import Axis
from robustreg._render.formula import Formula
from robustreg._support.arguments import instance
from robustreg._support.text import brief
from robustreg._support.types import Array, Form
from robustreg.errors import SpecificationError
from robustreg.norms._algebra.wrapper import Multiple
from robustreg.norms._jacobian import Factor
from robustreg.norms._norm import KnownNorm, Norm


class UsersProx(Multiple):
    """Binding puts this around such a norm, so that the solvers call the user's public methods.

    Values and dual values still come from the norm's definition. A wrong prox can therefore slow
    a solve or stop it short, but cannot close the duality gap.
    """

    _has_users_prox = True

    def __init__(self, norm: Norm) -> None:
        self.norm = norm

    def __repr__(self) -> str:
        return repr(self.norm)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return sum, ([self.norm],)

    def _key(self) -> Hashable:
        return self.norm._key()

    def _bind(self, axis: Axis) -> Norm:
        return self.norm._bound(axis)

    def _formula(self, x: Formula) -> Formula:
        return self.norm._formula(x)

    def _form(self, x: cp.Expression) -> Form:
        return self.norm._form(x)

    def _value(self, x: Array) -> float:
        return self.norm._value(x)

    def _subgradient(self, x: Array) -> Array:
        return self.norm._subgradient(x)

    def _dual_value(self, g: Array) -> float:
        return self.norm._dual_value(g)

    def _atom(self, g: Array) -> Array:
        return self.norm._atom(g)

    @property
    def _has_jacobian(self) -> bool:
        return self.norm._overrides("prox_jacobian") or self.norm._has_jacobian

    @property
    def _can_restrict(self) -> bool:
        return self.norm._overrides("restrict") or self.is_absolute

    def _prox(self, v: Array, step: float) -> Array:
        x = self.norm.prox(v.copy(), float(step))
        return self._checked(x, "prox", 1, len(v))

    def _prox_factor(self, v: Array, step: float) -> tuple[Array, Factor]:
        B = self.norm.prox_jacobian(v.copy(), float(step))
        return self._prox(v, step), Factor.of(self._checked(B, "prox_jacobian", 2, len(v)))

    def _restrict(self, chosen: Array, size: int) -> Norm:
        if not self.norm._overrides("restrict"):
            return super()._restrict(chosen, size)
        label = f"What {type(self.norm).__name__}.restrict returned"
        norm = instance(self.norm.restrict(chosen.copy(), size), Norm, label, "a norm")
        # Probing each working set's norm would cost more than the solve.
        is_own = isinstance(norm, KnownNorm)
        norm = norm._bound(Axis(len(chosen), None, "features")) if is_own else UsersProx(norm)
        if not norm._has_jacobian:
            raise SpecificationError(
                f"{label}, {norm!r}, has no prox_jacobian. Return a norm that has one, or remove "
                "restrict."
            )
        return norm

    def _checked(self, result: Any, method: str, ndim: int, size: int) -> Any:
        values = result if sp.issparse(result) and ndim == 2 else np.asarray(result)
        if values.ndim != ndim or values.shape[0] != size or values.dtype.kind not in "biuf":
            wanted = f"a vector of {size} numbers" if ndim == 1 else f"a matrix with {size} rows"
            raise SpecificationError(
                f"{type(self.norm).__name__}.{method} returned {brief(result)}, of shape "
                f"{values.shape}. Return {wanted}."
            )
        values = values.astype(float)
        if not np.isfinite(values.sum()):
            raise SpecificationError(
                f"{type(self.norm).__name__}.{method} returned a NaN or an infinity. Return "
                "finite numbers for every v, including a v of zeros."
            )
        return values
