"""The proximal operator and its Jacobian, which are what the native solver needs."""

import cvxpy as cp
import numpy as np

from robustreg._conic import conic
from robustreg._support.types import Array
from robustreg.norms._capabilities.duality import Duality
from robustreg.norms._jacobian import Factor


class Proximal(Duality):
    @property
    def _has_jacobian(self) -> bool:
        """Whether `_prox_factor` is written."""
        return False

    @property
    def _has_users_prox(self) -> bool:
        """Whether `_prox` runs a user's code, from which no bound may be derived."""
        return False

    @property
    def _can_restrict(self) -> bool:
        """Whether the norm of any few features, with the others at zero, has a Jacobian too."""
        return self.is_absolute

    def _prox_factor(self, v: Array, step: float) -> tuple[Array, Factor]:
        """The prox at `v`, and a factor B of its Jacobian BBᵀ there."""
        raise NotImplementedError

    def _prox(self, v: Array, step: float) -> Array:
        if self._has_jacobian:
            return self._prox_factor(v, step)[0]
        if self._is_bounded_along(v) and self._dual_value(v) <= step:
            return np.zeros(len(v))
        length, x = np.abs(v).max(), cp.Variable(len(v))
        expression, constraints = self._form(step / length * x)
        conic.minimum(expression + cp.sum_squares(x - v / length) / 2, constraints, "a prox")
        return np.where(self._pinned(len(v)), 0, length * conic.value_of(x))

    def _units(self, spread: Array) -> Array:
        """The column scales nearest to `spread` that `_rescale` can absorb."""
        return np.full(len(spread), np.exp(np.log(spread).mean()))
