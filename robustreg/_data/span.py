"""The span of some of X's columns: projections onto it, and a well-conditioned basis of it."""

import numpy as np

from robustreg._data.design import ROUNDING, Design
from robustreg._support.types import Array

_DEPENDENT = 1e-12
"""Unit columns that cancel to within this are collinear; what is left is rounding."""

_GRAM_RESOLVES = 1e-9
"""The least eigenvalue of a Gram matrix, relative to the largest, that it knows to some digits."""

_WELL_CONDITIONED = 1e3


class Span:
    """The chosen columns A of a design, under the inner product that the weights define.

    Attributes
    ----------
    whitening
        A matrix T for which the columns of A·T are orthogonal with unit root mean square.
    is_well_conditioned
        Whether solvers can take the columns as they are.
    """

    def __init__(self, design: Design, chosen: Array, weights: Array | None) -> None:
        self._columns = design.columns(chosen)
        self._shares = np.full(design.shape[0], 1.0) if weights is None else weights
        total, units = self._shares.sum(), self._columns.units
        self._shares, self._basis = self._shares / total, None
        found = self._from_gram(weights, total) if len(chosen) <= design.shape[0] else None
        if found is None:
            roots = np.sqrt(self._shares)[:, None]
            left, lengths, right = np.linalg.svd(roots * self._columns.toarray() / units, False)
            kept = lengths > self._negligible(right.T, lengths[0])
            self._basis, found = left[:, kept] * roots, (lengths[kept], right[kept].T)
        lengths, directions = found
        self.whitening = directions / lengths / units[:, None]
        self.is_well_conditioned = bool(
            len(lengths) == len(chosen) and lengths.max() < _WELL_CONDITIONED * lengths.min()
        )

    @classmethod
    def of(cls, design: Design, chosen: Array, weights: Array | None) -> "Span":
        """The span, computed once for the last columns that were asked for."""
        known = design.remembered.get(cls)
        if known is None or not np.array_equal(known[0], chosen):
            known = design.remembered[cls] = chosen, cls(design, chosen, weights)
        return known[1]

    def corrected(self, u: Array, target: Array | float = 0.0) -> Array:
        """The nearest vector to `u` whose inner products with the columns are `target`."""
        wanted = np.broadcast_to(target, len(self.whitening)) @ self.whitening
        for _ in range(2):  # The second pass removes the first one's rounding.
            if self._basis is None:
                excess = self._columns.transposed_dot(u) @ self.whitening - wanted
                u = u - self._shares * self._columns.dot(self.whitening @ excess)
            else:
                u = u - self._basis @ ((u / self._shares) @ self._basis - wanted)
        return u

    def _from_gram(self, weights: Array | None, total: float) -> tuple[Array, Array] | None:
        """Singular values and vectors by the fast route, unless it cannot tell them from zero."""
        units = self._columns.units
        squares, directions = np.linalg.eigh(
            self._columns.gram(weights) / total / units / units[:, None]
        )
        kept = squares > _GRAM_RESOLVES * squares[-1]
        for direction in directions[:, ~kept].T:
            length = np.sqrt(self._shares @ self._columns.dot(direction / units) ** 2)
            if length > self._negligible(direction, np.sqrt(squares[-1])):
                return None
        return np.sqrt(squares[kept]), directions[:, kept]

    def _negligible(self, directions: Array, longest: float) -> Array:
        """The length below which a combination of unit columns is rounding.

        A column with a large mean was rounded at that size, before it was centred.
        """
        noise = ROUNDING * np.abs(self._columns.means) / self._columns.units
        return np.maximum(_DEPENDENT * longest, noise @ np.abs(directions))
