"""The Jacobian of a prox, in the factored form that Newton's method wants."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from robustreg._support.matrices import dense
from robustreg._support.types import Array, Matrix

_LARGEST_DENSE = 4000
"""Up to this many entries, a product with a dense S beats the overhead of a sparse one."""


@dataclass(eq=False)
class Factor:
    """A matrix B = S·Π(I − QQᵀ), with `width` columns, whose BBᵀ is the Jacobian of a prox.

    S has `values` in rows `features` and columns `slots`, which never decrease. Each Q among the
    `deflations` has few columns, and acts on as many of the first columns of S as it has rows.
    """

    features: Array
    slots: Array
    values: Array
    width: int
    deflations: tuple[Array, ...] = ()

    @classmethod
    def of(cls, matrix: Matrix) -> "Factor":
        entries = sp.coo_array(matrix)
        return cls.columns(entries.row, entries.col, entries.data)

    @classmethod
    def diagonal(cls, features: Array, values: Array | float = 1.0) -> "Factor":
        size = len(features)
        return cls(features, np.arange(size), np.full(size, values, float), size)

    @classmethod
    def columns(cls, features: Array, labels: Array, values: Array) -> "Factor":
        """A column for each distinct label, which is a whole number."""
        order = labels.argsort(kind="stable")
        numbers = (np.bincount(labels, minlength=1) > 0).cumsum()
        return cls(features[order], numbers[labels[order]] - 1, values[order], int(numbers[-1]))

    @classmethod
    def column(cls, vector: Array) -> "Factor":
        features = vector.nonzero()[0]
        return cls(features, np.zeros(len(features), int), vector[features], int(features.size > 0))

    def beside(self, other: "Factor") -> "Factor":
        """The factor of the sum of the two Jacobians. `other` must have no deflation."""
        return Factor(
            np.concatenate([self.features, other.features]),
            np.concatenate([self.slots, other.slots + self.width]),
            np.concatenate([self.values, other.values]),
            self.width + other.width,
            self.deflations,
        )

    def is_same(self, other: "Factor") -> bool:
        """Whether the two are plainly equal."""
        if self.deflations or other.deflations or len(self.slots) != len(other.slots):
            return False
        pairs = (
            (self.features, other.features),
            (self.slots, other.slots),
            (self.values, other.values),
        )
        return all(mine.tobytes() == theirs.tobytes() for mine, theirs in pairs)

    def deflated(self, Q: Array) -> "Factor":
        """The factor B(I − QQᵀ)."""
        return replace(self, deflations=(*self.deflations, Q)) if Q.size else self

    def times(self, factor: float) -> "Factor":
        return Factor(self.features, self.slots, factor * self.values, self.width, self.deflations)

    def within(self, mask: Array) -> "Factor":
        """The factor with the rows outside `mask` set to zero."""
        kept = mask[self.features]
        features, slots, values = self.features[kept], self.slots[kept], self.values[kept]
        if not self.deflations:
            return Factor.columns(features, slots, values)
        return Factor(features, slots, values, self.width, self.deflations)

    def moved_to(self, positions: Array) -> "Factor":
        """The factor for a longer vector, in which feature j is at `positions[j]`."""
        return Factor(
            positions[self.features], self.slots, self.values, self.width, self.deflations
        )

    def mix(self, A: Matrix) -> Matrix:
        """A @ B, for a vector or a matrix with a column for each feature. Sparse stays sparse."""
        if A.ndim == 1:
            mixed = np.bincount(self.slots, self.values * A[self.features], self.width)
        elif sp.issparse(A):
            mixed = A[:, : self._transposed.shape[1]] @ self._transposed.T
        elif len(self.slots) == self.width and not self.deflations:
            mixed = A[:, self.features] * self.values
        elif len(self.slots) * self.width > _LARGEST_DENSE:
            mixed = (self._transposed @ A.T[: self._transposed.shape[1]]).T
        else:
            small = np.zeros((len(self.slots), self.width))
            small[np.arange(len(self.slots)), self.slots] = self.values
            mixed = A[:, self.features] @ small
        for Q in self.deflations:
            mixed = dense(mixed)
            rows = mixed.T[: len(Q)]  # `mixed` is stored by column.
            rows -= Q.dot(Q.T @ rows)
        return mixed

    @cached_property
    def _transposed(self) -> sp.csr_array:
        """Sᵀ, up to the last feature that it has."""
        starts = np.searchsorted(self.slots, np.arange(self.width + 1))
        shape = self.width, self.features.max(initial=0) + 1
        return sp.csr_array((self.values, self.features, starts), shape)
