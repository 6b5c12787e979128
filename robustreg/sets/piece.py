"""A disturbance in factored form, which takes far less memory than the matrix Δ."""

from dataclasses import dataclass

import numpy as np

from robustreg._support.matrices import dense
from robustreg._support.types import Array, Matrix


@dataclass(frozen=True, eq=False)
class Piece:
    """One term of a disturbance: `left @ right`, times `relative_to` entry by entry if given.

    `left` has a column, and `right` a row, for each factor. `response` is added to y.
    """

    left: Array
    right: Array
    response: Array
    relative_to: Matrix | None = None

    @classmethod
    def of_features(cls, left: Array, right: Array, relative_to: Matrix | None = None) -> "Piece":
        return cls(left[:, None], right[None], np.zeros(len(left)), relative_to)

    def at(self, rows: Array | slice) -> "Piece":
        readings = None if self.relative_to is None else self.relative_to[rows]
        return Piece(self.left[rows], self.right, self.response[rows], readings)

    def toarray(self) -> Array:
        product = self.left @ self.right + 0.0
        return product if self.relative_to is None else product * dense(self.relative_to)

    def column(self, at: int) -> Array:
        product = self.left @ self.right[:, at]
        if self.relative_to is None:
            return product
        return product * dense(self.relative_to[:, [at]]).ravel()

    def shift(self, coef: Array) -> Array:
        """How the residuals move."""
        if self.relative_to is None:
            return self.response - self.left @ (self.right @ coef)
        return self.response - (self.left * (self.relative_to @ (self.right * coef).T)).sum(axis=1)
