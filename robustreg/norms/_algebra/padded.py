"""R of a longer vector whose other entries are zero."""

import cvxpy as cp
import numpy as np

from robustreg._support.types import Array, Form
from robustreg.norms._algebra.wrapper import Wrapper
from robustreg.norms._jacobian import Factor
from robustreg.norms._linear import Flat, selection
from robustreg.norms._norm import Norm


class Padded(Wrapper):
    """The restriction of a norm that has no shorter form of its own. It is made after binding.

    The prox keeps the other entries at zero if the norm is absolute or leaves them free. This
    class is for those two cases only.
    """

    def __init__(self, norm: Norm, chosen: Array, size: int) -> None:
        self.norm, self.chosen, self.size = norm, chosen, size

    def _padded(self, x: Array) -> Array:
        return np.bincount(self.chosen, x, self.size)

    def _form(self, x: cp.Expression) -> Form:
        return self.norm._form(selection(self.chosen, self.size).T @ x)

    def _value(self, x: Array) -> float:
        return self.norm._value(self._padded(x))

    def _subgradient(self, x: Array) -> Array:
        return self.norm._subgradient(self._padded(x))[self.chosen]

    def _atom(self, g: Array) -> Array:
        return self.norm._atom(self._padded(g))[self.chosen]

    def _free(self, size: int) -> Array:
        return self.norm._free(self.size)[self.chosen]

    def _flat(self, size: int) -> Flat:
        return super()._flat(size) if self.norm._flat(self.size).dimension else Flat(size)

    def _pinned(self, size: int) -> Array:
        return self.norm._pinned(self.size)[self.chosen]

    def _prox(self, v: Array, step: float) -> Array:
        return self.norm._prox(self._padded(v), step)[self.chosen]

    def _prox_factor(self, v: Array, step: float) -> tuple[Array, Factor]:
        x, factor = self.norm._prox_factor(self._padded(v), step)
        positions = np.full(self.size, -1)
        positions[self.chosen] = np.arange(len(v))
        return x[self.chosen], factor.within(positions >= 0).moved_to(positions)

    def _restrict(self, chosen: Array, size: int) -> Norm:
        return Padded(self.norm, self.chosen[chosen], self.size)
