"""The dual norm, the atoms that attain it, and the shape of the two unit balls."""

import numpy as np

from robustreg._support.text import brief
from robustreg._support.types import EPSILON, Array
from robustreg.errors import SolverError
from robustreg.norms._capabilities.degeneracy import Degeneracy


class Duality(Degeneracy):
    def _dual_value(self, g: Array) -> float:
        """R*(g), for a g that is orthogonal to the free and the flat directions.

        The duality gap rests on this value, so it never comes from a prox that a user wrote.
        """
        return float(g @ self._atom(g))

    def _atom(self, g: Array) -> Array:
        if not g.any():
            return np.zeros(len(g))
        farthest = self._ball(len(g)).farthest(g, orthogonal_to=self._flat(len(g)).basis)
        if farthest.is_ray:
            raise SolverError(
                f"The unit ball of {self!r} is unbounded along {brief(farthest.point)}."
            )
        return np.where(self._free(len(g)), 0.0, farthest.point)

    def _euclidean_radius(self, size: int) -> float:
        """An upper bound on ‖v‖₂ over the unit ball."""
        widths = [self._dual_value(np.eye(1, size, at)[0]) for at in range(size)]
        return float(np.linalg.norm(widths))

    def _has_extreme_length(self, p: float, of_atoms: bool) -> bool:
        """Whether one of the next two methods gives a number for any size. It needs no binding."""
        own = self._exponent
        return not of_atoms and own is not None and abs(1 / own + 1 / p - 1) <= 4 * EPSILON

    def _extreme_subgradient_length(self, size: int, p: float) -> float | None:
        """The ℓp norm of the dual ball's extreme points, if they are known to share one."""
        if (weights := self._l1_weights(size)) is not None:
            return float(np.linalg.norm(weights, p))
        return 1.0 if Duality._has_extreme_length(self, p, of_atoms=False) else None

    def _extreme_atom_length(self, size: int, p: float) -> float | None:
        """The ℓp norm of the unit ball's extreme points, if they are known to share one."""
        return None
