"""The intercept and the free features under the weights of many fits.

They are orthonormal under the model's own weights. A resample can lose a direction among them, as
when it draws no row of a rare level. Only such a resample needs a `Span` of its own.
"""

import numpy as np

from robustreg._data.design import Design, design_of
from robustreg._data.span import Span
from robustreg._support.matrices import weighted_gram
from robustreg._support.types import Array
from robustreg.solvers.simplex._program import LinearProgram

_LOST = 1e-8
"""A direction is lost if its eigenvalue in the Gram matrix is below this share of the largest."""

_FEW_PRODUCTS = 500_000
"""Up to this many products of two free columns' entries are stored, to get all Grams at once."""


class FreeColumns:
    """`weights` has a row for each fit, or is the program's own.

    Attributes
    ----------
    has_clear_rank
        For each row of `weights`, whether every direction that it loses is an exact dependence.
    """

    def __init__(self, program: LinearProgram, weights: Array) -> None:
        self._program, self._weights = program, weights
        self._columns = program.rows.A[: program.n_free]
        is_own = weights is program.weights
        grams = program.grams if is_own else _grams(self._columns, weights)
        squares, self._directions = np.linalg.eigh(grams)
        is_kept = squares > _LOST * squares[:, -1:]
        self._squares, self.has_clear_rank = np.where(is_kept, squares, np.inf), is_kept.all(axis=1)
        self._spans: dict[int, tuple[Design, Array, Array]] = {}
        for at in [] if is_own else np.flatnonzero(~self.has_clear_rank).tolist():
            self.has_clear_rank[at] = self._rank(at) == is_kept[at].sum()

    def fitted(self, values: Array) -> Array:
        """The weighted least-squares fit of each row of `values`."""
        products = ((self._weights * values) @ self._columns.T)[:, None]
        scaled = products @ self._directions / self._squares[:, None]
        return (scaled @ self._directions.transpose(0, 2, 1))[:, 0] @ self._columns

    def shortest(self, coefs: Array, levels: Array) -> tuple[Array, Array]:
        """The same fits with nothing along a lost direction, where the fit before would show."""
        coefs, levels, free = coefs.copy(), levels.copy(), self._program.free
        for at, (design, shares, whitening) in self._spans.items():
            products = design.transposed_dot(shares * design.dot(coefs[at, free]))
            coef = whitening @ (products @ whitening)
            levels[at] += design.means @ (coefs[at, free] - coef)
            coefs[at, free] = coef
        return coefs, levels

    def _rank(self, at: int) -> int | None:
        """The rank under one row of weights, if that is clear."""
        program, rows = self._program, np.flatnonzero(self._weights[at])
        X, weights = program.X[np.ix_(rows, program.free)], self._weights[at, rows]
        rounded_at = program.model.design.rounded_at[program.free]
        design = design_of(X, weights, program.model.fit_intercept, rounded_at=rounded_at)
        whitening = np.zeros((X.shape[1], 0))
        if (varying := np.flatnonzero(design.spread)).size:
            if not (span := Span(design, varying, weights)).has_clear_rank:
                return None
            whitening = np.eye(X.shape[1])[:, varying] @ span.whitening
        self._spans[at] = design, weights / weights.sum(), whitening
        return whitening.shape[1] + program.model.fit_intercept


def _grams(columns: Array, weights: Array) -> Array:
    k, n = columns.shape
    if len(weights) > k and k * k * n <= _FEW_PRODUCTS:
        products = (columns[:, None] * columns).reshape(k * k, n)
        return (weights @ products.T).reshape(len(weights), k, k)
    return np.array([weighted_gram(columns.T, row) for row in weights])
