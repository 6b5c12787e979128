"""The Jacobian of a prox, in the factored form that Newton's method wants."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from robustreg._base.types import Array, Matrix

_LARGEST_DENSE = 10_000
"""Up to this many entries a dense product beats the overhead of a sparse one."""


@dataclass(frozen=True, eq=False)
class Factor:
    """A matrix B = S·(I − qqᵀ) whose BBᵀ is the Jacobian of a prox.

    S has `values` in rows `features` and columns `slots`. Only the k-support norm needs
    q = `deflation`. The methods work on the rows `active`, since all others are zero.
    """

    features: Array
    slots: Array
    values: Array
    width: int
    deflation: Array | None = None

    @classmethod
    def diagonal(cls, features: Array, values: Array | float = 1.0) -> "Factor":
        size = len(features)
        return cls(features, np.arange(size), np.full(size, values, float), size)

    @classmethod
    def columns(cls, features: Array, labels: Array, values: Array) -> "Factor":
        """A column for each distinct label."""
        distinct, slots = np.unique(labels, return_inverse=True)
        return cls(features, slots, values, len(distinct))

    @classmethod
    def column(cls, vector: Array) -> "Factor":
        features = np.flatnonzero(vector)
        return cls(features, np.zeros(len(features), int), vector[features], int(features.size > 0))

    def beside(self, other: "Factor") -> "Factor":
        """The factor of the sum of the two Jacobians. `other` must have no deflation."""
        return Factor(
            np.concatenate([self.features, other.features]),
            np.concatenate([self.slots, other.slots + self.width]),
            np.concatenate([self.values, other.values]),
            self.width + other.width,
            None if self.deflation is None else np.pad(self.deflation, (0, other.width)),
        )

    def times(self, factor: float) -> "Factor":
        return replace(self, values=factor * self.values)

    def within(self, mask: Array) -> "Factor":
        """The factor with the rows outside `mask` set to zero."""
        kept = mask[self.features]
        features, slots, values = self.features[kept], self.slots[kept], self.values[kept]
        if self.deflation is None:
            return Factor.columns(features, slots, values)
        return Factor(features, slots, values, self.width, self.deflation)

    def moved_to(self, positions: Array) -> "Factor":
        """The factor for a longer vector, in which feature j is at `positions[j]`."""
        return replace(self, features=positions[self.features])

    @cached_property
    def active(self) -> Array:
        return self.features if self._is_diagonal else np.unique(self.features)

    def dot(self, vector: Array) -> Array:
        """B @ vector, on the active rows."""
        if self.deflation is not None:
            vector = vector - self.deflation * (self.deflation @ vector)
        return self.values * vector if self._is_diagonal else self._matrix @ vector

    def transposed_dot(self, rows: Array) -> Array:
        """Bᵀ @ rows, for a vector or matrix with a row for each active feature."""
        result = (rows.T * self.values).T if self._is_diagonal else self._matrix.T @ rows
        if self.deflation is not None:
            result = result - np.multiply.outer(self.deflation, self.deflation @ result)
        return result

    @cached_property
    def _is_diagonal(self) -> bool:
        one_each = len(self.slots) == self.width and (np.diff(self.slots) == 1).all()
        return bool(one_each and np.bincount(self.features, minlength=1).max() <= 1)

    @cached_property
    def _matrix(self) -> Matrix:
        rows, shape = np.searchsorted(self.active, self.features), (len(self.active), self.width)
        if shape[0] * shape[1] > _LARGEST_DENSE:
            return sp.csr_array((self.values, (rows, self.slots)), shape=shape)
        matrix = np.zeros(shape)
        matrix[rows, self.slots] = self.values
        return matrix
