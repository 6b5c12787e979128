"""Where a norm is zero, and where it is infinite."""

import numpy as np
from scipy.linalg import null_space, orth

from robustreg._support.types import Array
from robustreg.norms._capabilities.values import Values
from robustreg.norms._linear import FLAT, Flat, SpannedFlat


class Degeneracy(Values):
    def _free(self, size: int) -> Array:
        """A mask of the features that the norm does not depend on."""
        return self._once(_find_rays, size)[0]

    def _flat(self, size: int) -> Flat:
        """The further directions along which the norm is zero."""
        return Flat(size) if self.is_absolute else self._once(_find_rays, size)[1]

    def _pinned(self, size: int) -> Array:
        """A mask of the features that must be zero for the norm to be finite."""
        return np.zeros(size, bool)

    def _barred(self, size: int) -> Array:
        """Further directions, one in each column, to which x must be orthogonal to be finite."""
        return np.zeros((size, 0))

    def _is_bounded_along(self, g: Array) -> bool:
        """Whether gᵀa has a maximum over the unit ball."""
        along_flat = np.linalg.norm(g - self._flat(len(g)).removed_from(g))
        return not g[self._free(len(g))].any() and bool(along_flat <= FLAT * np.linalg.norm(g))


def _find_rays(norm: Values, size: int) -> tuple[Array, Flat]:
    """The free features and the flat directions, from the norm's CVXPY form alone.

    The unit ball is unbounded exactly along those directions. So each solve in a direction that
    favours none of them finds a new one, or shows that none is left.
    """
    ball, rng = norm._ball(size), np.random.default_rng(0)
    rays = np.zeros((size, 0))  # In the ball's own units, where lengths are comparable.
    while rays.shape[1] < size:
        direction = rng.standard_normal(size) / ball.units
        farthest = ball.farthest(direction, orthogonal_to=rays / ball.units[:, None])
        if not farthest.is_ray:
            break
        ray = farthest.point / ball.units
        rays = np.c_[rays, ray / np.linalg.norm(ray)]
    free = np.abs((rays**2).sum(axis=1) - 1) < FLAT
    if free.sum() == rays.shape[1]:
        return free, Flat(size)
    others = rays @ null_space(rays[free]) if free.any() else rays
    return free, SpannedFlat(orth(others * ball.units[:, None]))
